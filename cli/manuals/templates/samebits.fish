# Fish completion for samebits {{version}}.

function __samebits_is_new
    test (count (commandline -opc)) -eq 1
end

# Among that command's own arguments.
function __samebits_in -a command
    set -l words (commandline -opc)
    test "$words[2]" = $command; and not contains -- -- $words
end

# In the user's command, which follows "--".
function __samebits_runs -a command
    set -l words (commandline -opc)
    test "$words[2]" = $command; and contains -- -- $words
end

function __samebits_complete_command
    set -l words (commandline -opc)
    set -e words[1..(contains -i -- -- $words)]
    set -l line (string escape -- $words) (commandline -ct)
    complete -C "$line"
end

set -l examples {{examples}}
complete -c samebits -f
complete -c samebits -n 'not contains -- -- (commandline -opc)' -l help -d 'list the commands, or the options of one'
complete -c samebits -n __samebits_is_new -l version -d 'give the release'

{{commands}}
