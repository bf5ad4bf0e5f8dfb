# The cases of the GPU check, most valuable first. runner.bash explains `check`, and jobs.bash the
# layouts. A pattern for a path starts with a space, or it would match "because CUDA IPC does not work".

seed=${PLATOON_SIM_SEED:-1}
worker=${PLATOON_TEST_WORKER:-tests/bin/gpu_worker}
python=$(command -v "${PYTHON:-python3}" || echo "${PYTHON:-python3}")
export FASHION_MNIST=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
# Without a package there, Python finds one that pip has installed.
export PYTHONPATH=${package:-$prefix/python}:$root/examples/python${PYTHONPATH:+:$PYTHONPATH}
# Otherwise the first worker to use JAX takes most of the GPU.
export XLA_PYTHON_CLIENT_PREALLOCATE=false

accuracy() { grep -aoP 'test accuracy \K[0-9.]+' "$scratch/out" | tail -n 1; }

learned() {
  echo "accuracy $(accuracy)%$(path_taken | sed '/./s/^/; /')"
  awk -v found="$(accuracy)" 'BEGIN { exit found + 0 < 60 }'
}

ddp_cases() {
  local script=("$python" "$root/tests/gpu/ddp.py") theirs=nccl verify=learned
  # PyTorch's NCCL back end needs more of a driver than the simulator has.
  [ -z "${PLATOON_SIM_DIR:-}" ] || theirs=gloo
  # The first import of PyTorch reads gigabytes from the disk.
  deadline=90 check "ddp platoon ipc" 0 2 right ' use CUDA IPC' "a0 a0" auto "${script[@]}" platoon
  local deadline=60
  check "ddp $theirs" 0 2 right '' "a0 b0" nccl "${script[@]}" $theirs
  check "ddp platoon nccl" 0 2 right ' use NCCL' "a0 b0" nccl "${script[@]}" platoon
  if [ "$gpus" -gt 1 ]; then
    check "ddp platoon gpus" 0 2 right ' use NCCL' "a0 a1" auto "${script[@]}" platoon
  fi
}

keep_accuracy() {
  accuracy >"$scratch/cpu-accuracy"
  learned
}

# Each worker would learn nearly as well alone, but their weights would then differ.
learned_as_on_the_cpu() {
  local cpu
  if ! cpu=$(grep -s . "$scratch/cpu-accuracy"); then
    echo 'there is no accuracy from the case "fashion-mnist cpu" to compare with'
    return 1
  elif [ "$(grep -aoP 'weights checksum \K.*' "$scratch/out" | sort -u | wc -l)" != 1 ]; then
    echo "the workers' weights differ"
    return 1
  fi
  echo "accuracy $(accuracy)%, against $cpu% on the CPU; $(path_taken)"
  awk -v gpu="$(accuracy)" -v cpu="$cpu" 'BEGIN { exit (gpu - cpu) ^ 2 > 0.3 ^ 2 }'
}

fashion_mnist_cases() {
  local train=(examples/fashion_mnist/fashion_mnist_worker --epochs 1 --data "$FASHION_MNIST")
  local verify=learned_as_on_the_cpu done='weights checksum'
  # This job uses no path. It names the least likely to have hung, so as to run before the others.
  verify=keep_accuracy check "fashion-mnist cpu" 0 2 "$done" '' "a0 a0" ipc-cpu "${train[@]}"
  check "fashion-mnist ipc" 0 2 "$done" ' use CUDA IPC' "a0 a0" auto "${train[@]}" --gpu
  check "fashion-mnist nccl" 0 2 "$done" ' use NCCL' "a0 b0" nccl "${train[@]}" --gpu
}

python_cases() {
  local deadline=60 library trio=(' use CUDA IPC' "a0 a0 a0" auto "$python")
  deadline=90 check "python torch back end" 0 3 'all checked' "${trio[@]}" \
    "$root/tests/programs/torch/backend.py" cuda
  check "python torch streams" 0 3 right "${trio[@]}" "$root/tests/gpu/backend_streams.py"
  for library in torch cupy jax dlpack; do
    check "python $library arrays" 0 3 right "${trio[@]}" "$root/tests/gpu/arrays.py" $library
  done
}

# check_path NAME LAYOUT PATH ANNOUNCED CASES: results and failures on one path.
check_path() {
  local name=$1 run=("$2" "$3" "$worker") way=${4:+ use $4} cases=$5 n
  n=$(wc -w <<<"$2")
  check "$name sweep" 0 "$n" right "$way" "${run[@]}" tiny sweep "$seed" "$cases"
  check "$name larger sweep" 0 "$n" right "$way" "${run[@]}" small sweep "$seed" $((cases / 4))
  check "$name chain" 0 "$n" right "$way" "${run[@]}" tiny chain "$seed" "$cases"
  [ "$n" != 1 ] || return 0
  # The messages go from rank 0 to rank 1, by NCCL unless those share a GPU or PATH keeps NCCL out.
  local message_way='GPU messages of .* use NCCL'
  if [[ ${2:0:2} = "${2:3:2}" || $3 = ipc* ]]; then message_way=$way; fi
  check "$name messages" 0 "$n" right "$message_way" "${run[@]}" tiny messages
  PLATOON_SIM_RACES=1 check "$name mismatch" 0 "$n" 'error: .*disagree on the count' "$way" \
    "${run[@]}" small mismatch count
  check "$name killed peer" 1 $((n - 1)) "error: .*rank $((n - 1))" SIGKILL "${run[@]}" tiny leave kill
  check "$name killed receiver" 1 1 'error: .*rank 1' SIGKILL "${run[@]}" tiny leave-message
  check "$name peer that exits" 0 $((n - 1)) "error: .*rank $((n - 1)).* has exited" "$way" \
    "${run[@]}" tiny leave exit
}

library_cases() {
  # NCCL's kernels spin, so on a shared GPU each call costs time slices. Those paths get fewer cases.
  # The paths that assume least of the driver come first.
  check_path "alone" "a0" auto '' 56
  check_path "ipc-cpu-3" "a0 a0 a0" ipc-cpu 'CUDA IPC, waiting on the CPU$' 56
  check_path "nccl-3" "a0 b0 c0" nccl 'NCCL' 56
  check_path "ipc-2" "a0 a0" auto 'CUDA IPC' 112
  check_path "ipc-4" "a0 a0 a0 a0" auto 'CUDA IPC' 112
  check_path "two-levels" "a0 b0 a0 b0 c0" auto 'CUDA IPC.*, then NCCL' 56
  if [ "$gpus" -gt 1 ]; then
    check_path "gpus-nccl" "$every_gpu" auto 'NCCL' 56
    check_path "gpus-ipc" "$every_gpu" ipc 'CUDA IPC' 56
    check_path "gpus-shared" "a0 a0 a1" auto 'CUDA IPC.*, then NCCL' 56
    check "gpus misplaced buffer" 0 2 'error: .*cudaSetDevice' '' \
      "a0 a1" auto "$worker" tiny misplace other-gpu
  else
    skip "gpus" "the cases for several GPUs: this machine has one"
  fi

  local pair=("a0 a0" auto "$worker")
  check "usual sizes" 0 2 right ' use CUDA IPC' "${pair[@]}" usual sum
  check "host memory given as GPU memory" 0 2 'error: .*not in GPU memory' '' \
    "${pair[@]}" tiny misplace host
  PLATOON_SIM_RACES=1 check "host against GPU" 0 2 'error: .*disagree.*GPU' '' \
    "${pair[@]}" tiny mismatch memory
  PLATOON_SIM_RACES=1 check "error at exit" 1 0 . 'disagree' "${pair[@]}" tiny mismatch-at-exit
  check "platoon bench" 0 16 ' .* ok$' ' use CUDA IPC' "a0 a0" auto libexec/platoon/platoon-bench \
    --gpu -b 1K -e 256K -f 256 -t 1 \
    -o all_reduce,broadcast,all_gather,reduce_scatter,all_to_all,reduce,gather,scatter
  if [ -z "${PLATOON_SIM_DIR:-}" ]; then
    check "example" 0 2 'y = 3.000 x \+ 1.000' ' use CUDA IPC' "a0 a0" auto examples/cuda/fit_line
  else
    skip "example" "the CUDA runtime needs more of a driver than the simulator has"
  fi
}

correctness_cases() {
  ddp_cases
  fashion_mnist_cases
  python_cases
  library_cases
}
