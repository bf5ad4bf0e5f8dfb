# The speed thresholds of docs/gpu-testing.md, as cases for tests/gpu/runner.bash.

largest=${PLATOON_TEST_LARGEST:-$((64 << 20))}

# measure NAME LAYOUT PATH PROGRAM [ARGUMENT...]: an attempt whose job must succeed.
measure() {
  local code
  attempt "$@" || return 1
  [ "$code" != 0 ] || return 0
  fail "$1" FAILED "exit code $code: $(first_error)"
  return 1
}

# judge NAME TARGET PEER: reads the ratios to which the target applies, one to a line. The lowest
# decides, and a target of 0 is none.
judge() {
  local result detail
  read -r result detail < <(sort -g | awk -v target="$2" -v peer="$3" '
    NR == 1 { lowest = $1 }
    { highest = $1 }
    END {
      if (NR == 0) { print "FAILED its jobs printed no times"; exit }
      printf "%s %.2fx", (lowest >= target ? "ok" : "MISSED"), lowest
      if (NR > 1) printf " to %.2fx", highest
      printf " the speed of %s; %s\n", peer, (target ? "target " target "x" : "no target")
    }')
  record "$1" "$result" "$detail"
}

sizes_and_times() { awk '$NF == "ok" { print $2, $4 }' "$scratch/out"; }

# compare NAME LAYOUT PATH PEER TARGET FROM TO: Platoon on that path against gpu_bench's PEER. The
# target holds for sizes from FROM to TO bytes.
compare() {
  local name=$1 layout=$2 path=$3 peer=$4 target=$5 from=$(($6 < largest ? $6 : largest)) to=$7
  local sizes=(-b 1K -e "$largest" -f 4 -t "${PLATOON_TEST_MILLISECONDS:-100}")
  local -A called=([nccl]="NCCL alone" [staged]="staging through the host")
  selected "$name" || return 0
  measure "$name" "$layout" "$path" libexec/platoon/platoon-bench --gpu "${sizes[@]}" || return 0
  sizes_and_times >"$scratch/ours"
  echo "$name: Platoon uses $(path_taken)" | log
  measure "$name" "$layout" "$path" tests/bin/gpu_bench "$peer" "${sizes[@]}" || return 0
  sizes_and_times | paste "$scratch/ours" - | awk 'NF == 4 { print $1, $2, $4, $4 / $2 }' \
    >"$scratch/ratios"
  awk -v peer="$peer" 'BEGIN { printf "%12s %14s %14s %8s\n", "bytes", "Platoon (us)", peer " (us)", "ratio" }
    { printf "%12d %14.1f %14.1f %7.2fx\n", $1, $2, $3, $4 }' "$scratch/ratios" | log
  judge "$name" "$target" "${called[$peer]}" \
    < <(awk -v from="$from" -v to="$to" '$1 >= from && $1 <= to { print $4 }' "$scratch/ratios")
}

time_kernel() {
  local name="speed kernel" kernel copy
  selected "$name" && measure "$name" a0 auto tests/bin/gpu_bench kernel "$largest" || return 0
  read -r _ kernel copy <"$scratch/out"
  judge "$name" 0.8 "a copy ($kernel against $copy GB/s)" < <(awk '{ print $2 / $3 }' "$scratch/out")
}

speed_cases() {
  time_kernel
  compare "speed ipc-2" "a0 a0" ipc staged 3 $((4 << 20)) "$largest"
  compare "speed ipc-4" "a0 a0 a0 a0" ipc staged 3 $((4 << 20)) "$largest"
  compare "speed nccl-2" "a0 b0" nccl nccl 0 0 "$largest"
  if [ "$gpus" -gt 1 ]; then
    compare "speed gpus-default" "$every_gpu" auto nccl 1 0 "$largest"
    compare "speed gpus-ipc" "$every_gpu" ipc nccl 1.5 0 $(((256 << 10) - 1))
  else
    skip "speed gpus" "the targets for several GPUs: this machine has one"
  fi
}
