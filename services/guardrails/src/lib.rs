//! Organization policies by trust tier, and the reasons behind them.
