# Starts the jobs of the GPU check, and ends those that hang. The check needs only bash and the usual
# tools, so that a bundle runs anywhere. `root` is the checkout and `prefix` a build folder, or both
# are a bundle.

# Runs a program of the prefix. A bundle may set PLATOON_TEST_LOADER to a script that does that.
loader=(${PLATOON_TEST_LOADER:+"$PLATOON_TEST_LOADER"})

gpus=$(timeout -k 1 20 nvidia-smi -L 2>/dev/null | grep -c '^GPU') || true
if [ -n "${CUDA_VISIBLE_DEVICES+set}" ] && [ "$gpus" != 0 ]; then
  gpus=$(tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | grep -c .) || true
fi
if [ "$gpus" = 0 ]; then
  echo "skipped: nvidia-smi shows no GPU"
  exit 77
fi
# One worker on each GPU, up to eight.
every_gpu=$(seq -s ' ' -f 'a%g' 0 $((gpus < 8 ? gpus - 1 : 7)))

scratch=$(mktemp -d)
launcher=
trap '[ -z "$launcher" ] || kill "$launcher"; rm -rf "$scratch"' EXIT

# Python prints its stacks on SIGUSR1 and when it crashes. A core dump could take minutes.
export PYTHONPATH=$root/tests/gpu/site${PYTHONPATH:+:$PYTHONPATH} PYTHONFAULTHANDLER=1
ulimit -c 0
export NCCL_DEBUG=${NCCL_DEBUG:-WARN}

# The processes of the present job's workers that still run, as "PID RANK PROGRAM".
running_workers() {
  local pid rest
  while read -r pid rest; do
    # The number may have passed to another process.
    if grep -qsxzF "PLATOON_TEST_WORKERS=$scratch/workers" "/proc/$pid/environ"; then
      echo "$pid $rest"
    fi
  done <"$scratch/workers"
}

# print_stacks PID: what the kernel knows of each thread, then its frames if a tool can read them.
print_stacks() {
  local task limit=(env DEBUGINFOD_URLS= timeout -k 1 8)
  for task in "/proc/$1"/task/*; do
    echo "thread ${task##*/} ($(cat "$task/comm")): $(grep -oP '^State:\s*\K.*' "$task/status")," \
      "waits in $(cat "$task/wchan")"
    cat "$task/stack" 2>/dev/null
  done
  if [ -x "$prefix/bin/eu-stack" ]; then
    "${limit[@]}" "${loader[@]}" "$prefix/bin/eu-stack" -m -p "$1"
  elif command -v eu-stack >/dev/null; then
    "${limit[@]}" eu-stack -m -p "$1"
  elif command -v gdb >/dev/null; then
    "${limit[@]}" gdb -nx -batch --readnever -p "$1" -ex 'thread apply all backtrace'
  fi
}

# end_hung_job FD: takes the workers' stacks and ends the job, within 16 s. FD gives the launcher's
# exit code once it has one.
end_hung_job() {
  local pid rank program readers=() pythons=() workers=()
  while read -r pid rank program; do
    { echo "--- rank $rank, process $pid" && print_stacks "$pid"; } >"$scratch/stack.$rank" 2>&1 &
    readers+=($!)
    [[ ${program##*/} != python* ]] || pythons+=("$pid")
  done < <(running_workers)
  if [ ${#readers[@]} != 0 ]; then
    wait "${readers[@]}"
    cat "$scratch"/stack.* >"$scratch/stacks"
    rm "$scratch"/stack.*
  fi
  if [ ${#pythons[@]} != 0 ]; then
    # Nothing tells when they have finished printing.
    kill -USR1 "${pythons[@]}"
    ! read -rt 1 -u "$1" || return 0
  fi
  kill "$launcher"
  ! read -rt 3 -u "$1" || return 0
  mapfile -t workers < <(running_workers | cut -d ' ' -f 1)
  [ ${#workers[@]} = 0 ] || kill -KILL "${workers[@]}"
  read -rt 3 -u "$1" || kill -KILL "$launcher"
}

# job SECONDS LAYOUT PATH PROGRAM [ARGUMENT...]: leaves the files out, err and stacks in $scratch, and
# returns the launcher's exit code, or 124 for a job that had to be ended.
#
# A layout has a letter for each worker's host and a digit for its GPU: "a0 a0 b0" is two workers
# that share a GPU, and a third on what NCCL and Platoon take for another host, so that NCCL accepts
# it. A relative path to a program is within the prefix.
job() {
  local seconds=$1 layout=$2 path=$3 program=$4 place devices=() hosts='' network=() reports code
  shift 4
  [[ $program != [^/]*/* ]] || program=$prefix/$program
  for place in $layout; do
    hosts+=${place:0:1}
    devices+=("cuda${place:1}")
  done
  if [[ $hosts == *b* ]]; then
    network=(-e NCCL_SOCKET_IFNAME=lo -e NCCL_NET=Socket -e NCCL_NET_PLUGIN=none -e NCCL_IB_DISABLE=1
      -e NCCL_MNNVL_ENABLE=0 -e NCCL_NVLS_ENABLE=0 -e NCCL_RAS_ENABLE=0)
  fi
  local worker='echo "$$ $RANK $1" >>"$PLATOON_TEST_WORKERS"; shift; NCCL_HOSTID=${0:RANK:1} exec "$@"'
  : >"$scratch/workers"
  : >"$scratch/stacks"
  exec {reports}< <(
    "${loader[@]}" "$prefix/bin/platoon" run --log-dir "$scratch" --gpu-path "$path" \
      -D "${devices[@]}" "${network[@]}" -e "PLATOON_TEST_WORKERS=$scratch/workers" -- \
      bash -c "$worker" "$hosts" "$program" "${loader[@]}" "$program" "$@" \
      </dev/null >"$scratch/out" 2>"$scratch/err" &
    echo $!
    wait $!
    echo $?
  )
  read -r -u "$reports" launcher
  if ! read -rt "$seconds" -u "$reports" code; then
    end_hung_job "$reports" 2>/dev/null
    code=124
  fi
  launcher=
  exec {reports}<&-
  return "$code"
}
