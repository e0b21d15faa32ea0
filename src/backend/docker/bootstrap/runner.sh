# Runs a node's bootstrap script once, detached, and reports on it.
# Usage: start DIR SIZE SECONDS QUIET <script | status DIR | wait DIR
#
# The script may take SECONDS in all, and QUIET seconds without a line that it has not printed before. 0 is no limit.
#
# In DIR: `started` is the start marker, `lock` is held for as long as the script runs, `step` names the current
# command, `current` has that command's output and `output` the earlier ones', and `result` is the final report.
# A report is a line with the format version and the state, a line with the step, then the end of its output.
set -eu
verb=$1 dir=$2

supervise='
  dir=$1 limit=$2 quiet=$3 began=$(date +%s) code=0
  (umask 022; cd /; exec timeout -k 5 "$limit" sh "$dir/script" "$dir") >>current 2>&1 9>&- &
  script=$!
  said() { sort -u step output current | cksum; }
  [ "$quiet" = 0 ] || (
    while before=$(said); sleep "$quiet"; [ "$(said)" != "$before" ]; do :; done
    : >stalled
    kill "$script"
  ) 9>&- &
  wait "$script" || code=$?
  state="exited $code"
  case $limit:$code in 0:*) ;; *:124 | *:137) [ $(($(date +%s) - began)) -lt "$limit" ] || state="timed-out $limit" ;; esac
  [ "$code" = 0 ] || [ ! -e stalled ] || state="stalled $quiet"
  { echo "1 $state"; cat step; tail -c 8192 current; } >result.new
  mv result.new result
  rm script
  kill 0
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
    : >output
    echo 1 >started
    setsid -f sh -c "$supervise" supervise "$dir" "$4" "$5" </dev/null >/dev/null 2>&1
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
