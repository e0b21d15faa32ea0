# Runs a node's bootstrap script once, detached, and reports on it.
# Usage: start DIR SIZE SECONDS <script | status DIR | wait DIR
#
# In DIR: `started` is the start marker, `lock` is held for as long as the script runs, `step` names the current
# command, `current` has that command's output and `output` the earlier ones', and `result` is the final report.
# A report is a line with the format version and the state, a line with the step, then the end of its output.
set -eu
verb=$1 dir=$2

supervise='
  dir=$1 limit=$2 began=$(date +%s) code=0
  (umask 022; cd /; exec timeout -k 5 "$limit" sh "$dir/script" "$dir") >>current 2>&1 9>&- || code=$?
  state="exited $code"
  case $code in 124 | 137) [ $(($(date +%s) - began)) -lt "$limit" ] || state="timed-out $limit" ;; esac
  { echo "1 $state"; cat step; tail -c 8192 current; } >result.new
  mv result.new result
  rm script
'

case $verb in
  start)
    mkdir -p "$dir"
    chmod 700 "$dir"
    cd "$dir"
    trap 'rm -f "script.$$"' EXIT
    cat >"script.$$"
    # A sender that died leaves half a script.
    [ "$(wc -c <"script.$$")" -eq "$3" ]
    [ ! -e started ] || exit 0
    exec 9>>lock
    flock -w 10 9 || [ -e started ]
    [ ! -e started ] || exit 0
    mv "script.$$" script
    echo 'the start of the bootstrap' >step
    : >current
    echo 1 >started
    setsid -f sh -c "$supervise" supervise "$dir" "$4" </dev/null >/dev/null 2>&1
    ;;
  status)
    if [ ! -e "$dir/started" ]; then
      echo '1 not-started'
    elif [ ! -e "$dir/result" ] && ! flock -s -n "$dir/lock" true; then
      echo '1 running'
    elif [ -e "$dir/result" ]; then
      cat "$dir/result"
    else
      echo '1 interrupted'
      cat "$dir/step"
      tail -c 8192 "$dir/current"
    fi
    ;;
  wait)
    flock -s "$dir/lock" true
    ;;
esac
