//! All of sandlot's SQL.
