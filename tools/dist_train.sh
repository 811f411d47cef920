#!/usr/bin/env bash
# tools/dist_train.sh CONFIG PROCESSES [options of tools/train.py]
# PROCESSES is per machine: one for each GPU. On several machines, set NNODES, NODE_RANK and MASTER_ADDR.
set -euo pipefail
if [ $# -lt 2 ]; then
  echo "Usage: $0 CONFIG PROCESSES [--data DATA] [--work-dir DIR] ..." >&2
  exit 2
fi
exec "${PYTHON:-python}" -m torch.distributed.run \
  --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" --nproc-per-node="$2" \
  --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
  "$(dirname "$0")/train.py" "$1" --launcher pytorch "${@:3}"
