#compdef samebits
# Zsh completion for samebits {{version}}.

local command=$words[2] takes_command=0
local -a summaries specifications examples=({{examples}})

_samebits_configs() {
    _alternative "examples:example:($examples)" 'files:config file:_files'
}

{{commands}}

if ((CURRENT == 2)); then
    if [[ $PREFIX == -* ]]; then
        _arguments '--help[list the commands]' '--version[give the release]'
    else
        _describe command summaries
    fi
    return
fi
local dashes=${words[(ie)--]}
if ((takes_command && dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
    return
fi
shift words
((CURRENT--))
_arguments -S : '--help[list the options, with an example]' $specifications
