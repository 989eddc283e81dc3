#!/bin/bash
# run-step.sh STEP -o RESULT
#
# What a worker runs, in a sandbox that has only the files of archive.py. STEP and RESULT are tar
# files, which inside/exchange.py writes and reads.
set -euo pipefail
export PATH=/usr/bin:/bin
step=$(realpath -- "$1") result=$(realpath -m -- "$3")
mkdir /manygpu-step
cd /manygpu-step
tar -xf "$step" --no-same-owner
mapfile -d '' words <command
[[ ${words[0]} =~ ^(cicc|ptxas|clang)$ ]]
# sccache stops waiting after this time, and would leave a compiler that never ends running.
timeout --signal=KILL 20m \
  env -i NVVMIR_LIBRARY_DIR=/compiler/libdevice "/compiler/bin/${words[0]}" "${words[@]:1}" \
  <manygpu-in.stdin >manygpu-out.stdout 2>manygpu-out.stderr
tar -cf "$result" manygpu-out.*
