# Runs the cases of the GPU check within their deadlines, keeps their logs, and prints the table.
# A case is a call of `check`, or of `selected`, `attempt` and `record`, in a function that
# `run_cases` is given.
#
#   PLATOON_TEST_CASES     a regular expression for the names to run, or after a ! for those to leave
#   PLATOON_TEST_PATIENCE  seconds for each job, in place of the cases' own deadlines
#   PLATOON_TEST_BUDGET    seconds after which no job runs
#   OUT                    the folder for the logs
source "$(dirname "${BASH_SOURCE[0]}")/jobs.bash"

logs=${OUT:-gpu-check-logs/$(date +%F-%H%M%S)}
mkdir -p "$logs" || exit 2
logs=$(realpath "$logs")

# In seconds. A case that needs longer sets it for its own call.
deadline=40
names=()
declare -A results=() durations=() details=() hung_paths=()
is_second_pass=

log() { tee -a "$logs/cases.log"; }

# selected NAME: whether that case is still to run. It starts the case's clock.
selected() {
  local pattern=${PLATOON_TEST_CASES:-.}
  started=$SECONDS
  [ "${results[$1]:-NOT RUN}" = 'NOT RUN' ] || return 1
  if [[ $pattern = !* ]]; then [[ ! $1 =~ ${pattern:1} ]]; else [[ $1 =~ $pattern ]]; fi
}

row() { printf '%-7s  %-31s %4s  %.100s\n' "$@"; }

# record NAME RESULT DETAIL. Every result but "ok" and "skipped" fails the check.
record() {
  [ -n "${results[$1]:-}" ] || names+=("$1")
  results[$1]=$2 details[$1]=$3 durations[$1]=$((SECONDS - started))
  [ "$2" = 'NOT RUN' ] || row "$2" "$1" "${durations[$1]}" "$3" | log
}

# skip NAME REASON: only for what this machine's hardware cannot do.
skip() { ! selected "$1" || record "$1" skipped "$2"; }

# fail NAME RESULT DETAIL: shows the end of the last job's output too.
fail() {
  record "$@"
  tail -qn 30 "$scratch/out" "$scratch/err"
}

# The line of the last job's output that best says what went wrong.
first_error() {
  local errors='[\w.]*(Error|Exception)\b.*|.*simulator violation.*|error: .*|wrong.*'
  grep -ahoP "^\[\S+\] \K($errors)" "$scratch/err" "$scratch/out" | grep -am 1 . ||
    grep -aoP '^\[\S+\] \K.*' "$scratch/err" | tail -n 1 | grep -a . || tail -n 1 "$scratch/err"
}

# attempt NAME LAYOUT PATH PROGRAM [ARGUMENT...]: runs a job for that case, and sets `code` to its exit
# code. If the job hangs or cannot start now, it records that and fails.
attempt() {
  local name=$1 seconds=${PLATOON_TEST_PATIENCE:-$deadline} route="$3 ${2//[^b]/}" file
  local left=$((${PLATOON_TEST_BUDGET:-1000000} - SECONDS))
  if [ "$left" -le 0 ]; then
    record "$name" 'NOT RUN' "the budget of $PLATOON_TEST_BUDGET s was spent"
    return 1
  fi
  # One fault can hang every job on a path, and must not cost the other paths their time.
  if [ -n "${hung_paths[$route]:-}" ] && [ -z "$is_second_pass" ]; then
    record "$name" 'NOT RUN' "put last, since its path hung in \"${hung_paths[$route]}\""
    return 1
  fi
  job $((seconds < left ? seconds : left)) "${@:2}"
  code=$?
  {
    echo "=== $name: exit code $code from ${*:4}, on \"$2\" with --gpu-path $3"
    for file in out err stacks; do tail -c 200K "$scratch/$file"; done
  } >>"$logs/cases.log"
  [ "$code" = 124 ] || return 0
  if [ "$left" -lt "$seconds" ]; then
    fail "$name" 'CUT OFF' "the budget of $PLATOON_TEST_BUDGET s ended; its stacks are in the log"
  else
    hung_paths[$route]=$name
    fail "$name" HUNG "no end within $seconds s; its stacks are in the log"
  fi
  return 1
}

# The paths that the last job's groups announced, less the files and reasons in brackets.
path_taken() {
  sed -n -e 's/ (because .*//; s/ ([^)]*)//g' \
    -e 's/.*GPU collectives of .* use //p; s/.*GPU messages of .* use /messages by /p' \
    "$scratch/err" | LC_ALL=C sort -u | paste -sd '|' | sed 's/|/; /g'
}

# check NAME EXIT_CODE LINES EXPECTED LOGGED LAYOUT PATH PROGRAM [ARGUMENT...]: that many workers print
# a line that matches EXPECTED, and the job's standard error matches LOGGED, unless that is empty.
# A case may set `verify` to a function that then looks further, and prints the table's detail.
check() {
  local name=$1 wanted=$2 lines=$3 expected=$4 logged=$5 code detail found
  selected "$name" && attempt "$name" "${@:6}" || return 0
  found=$(grep -acE "\] $expected" "$scratch/out")
  if [ "$code" != "$wanted" ] || grep -q 'simulator violation' "$scratch/err"; then
    fail "$name" FAILED "exit code $code: $(first_error)"
  elif [ "$found" != "$lines" ]; then
    fail "$name" FAILED "$found lines, not $lines, have '$expected': $(first_error)"
  elif [ -n "$logged" ] && ! grep -qE "$logged" "$scratch/err"; then
    fail "$name" FAILED "the log lacks '$logged': $(path_taken)"
  elif detail=$("${verify:-path_taken}"); then
    record "$name" ok "$detail"
  else
    fail "$name" FAILED "$detail"
  fi
}

# Prints the table, and exits: with 1 if a case failed or none passed, else with 3 if a speed target
# was missed.
finish() {
  local name passed=0 failed=0 missed=0 skipped=0
  for name in "${names[@]}"; do
    case ${results[$name]} in
      ok) passed=$((passed + 1)) ;;
      MISSED) missed=$((missed + 1)) ;;
      skipped) skipped=$((skipped + 1)) ;;
      *) failed=$((failed + 1)) ;;
    esac
  done
  {
    echo
    row RESULT CASE TIME DETAIL
    for name in "${names[@]}"; do
      row "${results[$name]}" "$name" "${durations[$name]}" "${details[$name]}"
    done
    echo "$passed passed, $failed failed, $missed missed a speed target, $skipped skipped," \
      "in $SECONDS s${PLATOON_SIM_DIR:+ on the simulator}. The logs are in $logs"
  } | tee -a "$logs/table.txt"
  [ $failed = 0 ] && [ $((passed + missed)) != 0 ] || exit 1
  exit $((missed == 0 ? 0 : 3))
}

# run_cases FUNCTION...: runs their cases in order, then those that were put last, and finishes.
run_cases() {
  local cases
  trap 'record "the rest" "NOT RUN" "the check was interrupted"; finish' INT TERM
  started=$SECONDS
  for cases; do "$cases"; done
  is_second_pass=1
  for cases; do "$cases"; done
  finish
}
