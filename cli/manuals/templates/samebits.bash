# Bash completion for samebits {{version}}.

# _samebits_offer WHAT START, where WHAT is a kind of name, or a list of words.
_samebits_offer() {
    local examples='{{examples}}' actions
    case $1 in
    FILES) actions=(-f) ;;
    FOLDERS) actions=(-d) ;;
    EXAMPLES) actions=(-W "$examples") ;;
    CONFIGS) actions=(-f -W "$examples") ;;
    *) actions=(-W "$1") ;;
    esac
    [[ ${actions[0]} == -W ]] || compopt -o filenames
    mapfile -t COMPREPLY < <(compgen "${actions[@]}" -- "$2")
}

# _samebits_offer_command INDEX START, for the user's own command, which begins at that word.
_samebits_offer_command() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        mapfile -t COMPREPLY < <(compgen -c -- "$2")
    else
        _samebits_offer FILES "$2"
    fi
}

_samebits() {
    local command=${COMP_WORDS[1]} commands=() options=() operands=0 last='' takes_command=0
    local -A values=() # of the options that take one; with "=" in the key if it may be left out
{{commands}}

    if ((COMP_CWORD == 1)); then
        _samebits_offer "${commands[*]} --help --version" "$2"
        return
    fi
    # Readline makes words of the "=" and ":" within an argument.
    local at word given=0
    for ((at = 2; at < COMP_CWORD; at++)); do
        word=${COMP_WORDS[at]}
        if [[ $word == [=:] ]]; then
            ((++at))
        elif [[ $word == -- ]] && ((takes_command)); then
            _samebits_offer_command $((at + 1)) "$2"
            return
        elif [[ $word == -* ]]; then
            [[ ! ${values[$word]+set} || ${COMP_WORDS[at + 1]} == = ]] || ((++at))
        elif ((takes_command && operands == 0)); then
            _samebits_offer_command "$at" "$2"
            return
        else
            ((++given))
        fi
    done

    local previous=${COMP_WORDS[COMP_CWORD - 1]} key=''
    [[ ${COMP_WORDS[COMP_CWORD]} != = ]] || key=$previous
    [[ $previous != = ]] || key=${COMP_WORDS[COMP_CWORD - 2]}
    if [[ $key ]]; then # what is no option is a key of --set, whose value may be a path
        _samebits_offer "${values[$key]-${values[$key=]-FILES}}" "$2"
    elif [[ ${values[$previous]+set} ]]; then
        _samebits_offer "${values[$previous]}" "$2"
    elif [[ $2 == -* ]]; then
        _samebits_offer "${options[*]}" "$2"
    elif ((takes_command && operands == 0)); then
        _samebits_offer_command "$COMP_CWORD" "$2"
    elif ((given + 1 == operands)); then
        _samebits_offer "$last" "$2"
    elif ((given < operands)); then
        _samebits_offer FILES "$2"
    fi
}

complete -F _samebits samebits
