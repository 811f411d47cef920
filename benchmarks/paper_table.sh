#!/usr/bin/env bash
# The paper's three models and FieldNet, each trained for the same time on one core, two at once.
#   benchmarks/paper_table.sh DATA OUT [MINUTES]
# Then `mmagri export` and `mmagri benchmark` each OUT/*/best.pth, on an idle machine.
set -euo pipefail
data=$1 out=$2 minutes=${3:-10}

train() {
  OMP_NUM_THREADS=1 taskset -c "$1" mmagri train "mmagri::pruning/$3.py" \
    --data "$data" --work-dir "$out/$2" --minutes "$minutes" --cfg-options job.method=skeleton job.hidden_widths=0
}

{
  train 0 fieldnet fieldnet_mnv4-s_pruning
  train 0 mnv3 mask-rcnn_mnv3_fpn_200e_tomato-branch_cpu
} &
train 1 mnv3-eca mask-rcnn_mnv3-eca_fpn_200e_tomato-branch_cpu
train 1 r50 mask-rcnn_r50_fpn_200e_tomato-branch_cpu
wait $!
