# shellcheck shell=sh
# Ends the process group $group when this script's pipe closes. It waits $before_term seconds, sends
# SIGTERM, waits $before_kill seconds, and sends SIGKILL. The signals also go to the descendants in
# other groups. A group that ends by itself keeps those, as one may be the user's browser.

# Updates $detached, a list of ID@START_TIME. The time tells a process from a later one.
find_detached() {
    detached=$(ps -A -o pid= -o ppid= -o pgid= -o lstart= | awk -v group="$group" -v known=" $detached " '
        { name[$1] = $1 "@" $4 $5 $6 $7 $8; parent[$1] = $2 }
        $3 == group { member[$1] = 1 }
        $3 == group || index(known, " " name[$1] " ") { ours[$1] = 1 }
        END {
            for (id in name) {
                for (up = id; up > 1 && !(up in ours); ) up = parent[up]
                if (up in ours && !(id in member)) printf "%s ", name[id]
            }
        }')
}

# Forgets the group once it is gone, since its id may then become a stranger's.
is_any_left() {
    # A child that has only just started may not have made its group yet.
    [ -n "$group" ] && { kill -0 "-$group" || kill -0 "$group"; } && return
    group=
    [ -n "$detached" ] && find_detached && [ -n "$detached" ]
}

outlasts() {
    sleep "$1" &
    timer=$!
    while is_any_left; do
        kill -0 $timer || return 0
        sleep 0.1
    done
    kill -KILL $timer
    return 1
}

signal() {
    find_detached
    [ -n "$group" ] && kill "-$1" "-$group"
    for process in $detached; do kill "-$1" "${process%@*}"; done
}

trap '' HUP INT TERM
trap 'outlasts $before_term && { signal TERM; outlasts $before_kill; } && signal KILL' EXIT
cd /
