#compdef platoon platoon-launcher
# The program says what may come next; src/launcher/commands/completion/completion.hpp has the format.
# Neither the line nor the answer is ever evaluated, since names of jobs and files may hold anything.

local program=${(Q)words[1]} typed=$PREFIX entry meaning
local -a answer entries expl
[[ $program != \~/* ]] || program=$HOME${program:1}
[[ -n $compstate[quote] ]] || typed=${(Q)typed}

answer=("${(@f)$(command "$program" __complete "${(@Q)words[2,CURRENT-1]}" "$typed" 2>/dev/null)}")
[[ -z $answer[2] ]] || compset -P 1 "${(b)answer[2]}"

case $answer[1] in
  words)
    for entry in "${(@)answer[3,-1]}"; do
      meaning=${entry#*$'\t'}
      entry=${entry%%$'\t'*}
      entries+=("${${entry//\\/\\\\}//:/\\:}${meaning:+:$meaning}")
    done
    _describe argument entries
    ;;
  files) _files ;;
  folders) _files -/ ;;
  commands) _command_names -e ;;
  program\ *)
    local -i skipped=$((CURRENT - ${answer[1]#* }))
    shift $skipped words
    ((CURRENT -= skipped))
    _normal
    ;;
  *) return 1 ;;
esac
