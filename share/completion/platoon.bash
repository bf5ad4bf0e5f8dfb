# Completion for platoon and platoon-launcher in bash, with or without bash-completion.
# The program says what may come next; src/launcher/commands/completion/completion.hpp has the format.
# Neither the line nor the answer is ever evaluated, since names of jobs and files may hold anything.
# shellcheck shell=bash

# Splits $1 into the caller's `words`, less their quotes. `quote` is the one left open, if any.
# COMP_WORDS will not do: it keeps quotes, and also splits at = : and @.
_platoon_split() {
  local word='' started='' i c
  words=() quote=''
  for ((i = 0; i < ${#1}; i++)); do
    c=${1:i:1}
    if [[ $c == \\ && $quote != \' ]]; then
      word+=${1:i+1:1} started=1 i=$((i + 1))
    elif [[ $c == "$quote" ]]; then
      quote=''
    elif [[ -z $quote && $c == [\"\'] ]]; then
      quote=$c started=1
    elif [[ -z $quote && $c == [[:space:]] ]]; then
      [[ -z $started ]] || words+=("$word")
      word='' started=''
    else
      word+=$c started=1
    fi
  done
  words+=("$word")
}

# Offers the word $1 if it matches `typed`. Readline replaces only what follows `head`, inserts our
# text as it is, and closes an open `quote` unless that text ends with one.
_platoon_offer() {
  [[ $1 == "$typed"* ]] || return 0
  local text=${1#"$head"} escaped
  if [[ -z $quote ]]; then
    [[ -z $text ]] || printf -v text %q "$text"
    [[ $text != [~#]* ]] || text=\\$text
  else
    escaped=$text text=''
    while [[ -n $escaped ]]; do
      case $quote${escaped:0:1} in
        \'\' | \"[\"\$\`\\!]) text+=$quote\\${escaped:0:1}$quote ;;
        *) text+=${escaped:0:1} ;;
      esac
      escaped=${escaped:1}
    done
    # Readline also drops the open quote before a text that starts with one.
    [[ $text != "$quote"* ]] || text=$quote$text
    [[ $text != *"$quote" ]] || text+=$quote
  fi
  COMPREPLY+=("$text")
}

_platoon_offer_commands() {
  local name
  if [[ $typed == */* ]]; then
    compopt -o default
    return
  fi
  while IFS= read -r name; do
    _platoon_offer "$kept$name"
  done < <(compgen -c -- "${typed#"$kept"}")
}

# The last $1 words are another program's command line.
_platoon_offer_program() {
  local i
  if (($1 == 1)); then
    _platoon_offer_commands
  elif declare -F _command_offset >/dev/null; then
    for ((i = 1; i < COMP_CWORD; i++)); do
      [[ ${COMP_WORDS[i]} != -- ]] || break
    done
    _command_offset $((i + 1))
  else
    compopt -o default
  fi
}

_platoon() {
  local line=${COMP_LINE:0:COMP_POINT} words quote head typed program kept answer entry
  COMPREPLY=()
  _platoon_split "${line%"$2"}"
  head=${words[-1]}
  local open=$quote
  _platoon_split "$line"
  typed=${words[-1]} quote=$open program=${words[0]}
  [[ $program != \~/* ]] || program=$HOME${program:1}

  mapfile -t answer < <(command "$program" __complete "${words[@]:1}" 2>/dev/null)
  kept=${answer[1]-}
  case ${answer[0]-} in
    words) for entry in "${answer[@]:2}"; do _platoon_offer "$kept${entry%%$'\t'*}"; done ;;
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    commands) _platoon_offer_commands ;;
    program\ *) _platoon_offer_program "${answer[0]#* }" ;;
  esac
}

complete -F _platoon platoon platoon-launcher
