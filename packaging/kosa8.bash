# shellcheck shell=bash
# Completion for kosa8. It reads the program's own help, so it is never out of date.

_kosa8() {
    local typed=${COMP_WORDS[COMP_CWORD]} command=(kosa8) word help choices
    help=$(kosa8 --help)
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [ "$word" != -- ] || return 0
        if sed -n '/^Commands:/,/^Example:/s/^  \([a-z-]*\) .*/\1/p' <<<"$help" |
            grep -qxF -- "$word"; then
            command+=("$word")
            help=$("${command[@]}" --help)
        fi
    done

    if [[ $typed == -* ]]; then
        choices=$(sed -n '/^Options:/,/^$/s/^  \(-., \|    \)\(--[a-z-]*\).*/\2/p' <<<"$help")
    elif [[ $help == *$'\nCommands:'* ]]; then
        choices=$(sed -n '/^Commands:/,/^Example:/s/^  \([a-z-]*\) .*/\1/p' <<<"$help" |
            grep -vx kosa8 | sort -u)
    elif grep -q '^Usage: .*SANDBOX' <<<"$help" && kosa8 daemon status >/dev/null 2>&1; then
        choices=$(kosa8 ls --quiet) # asked only if that starts no daemon
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices:-}" -- "$typed")
}

complete -o default -F _kosa8 kosa8
