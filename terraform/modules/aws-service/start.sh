#!/bin/sh
# Fargate mounts no files, so they come in FILES, as words of PATH:BASE64-OF-GZIP.
set -eu
for file in $FILES; do
  mkdir -p "$(dirname "${file%%:*}")"
  printf %s "${file#*:}" | base64 -d | gunzip >"${file%%:*}"
done
exec sandlot "$@"
