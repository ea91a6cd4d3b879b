# Makes way for a daemon, since all of them listen on one port. Arguments: the folder of the run's
# launchers, the daemon's identity file, the nonce of this start, and the path that it is to serve.
launchers=$1 own=$2 nonce=$3 path=$4

# Sets pid, started and id, and succeeds if that process is still the daemon of this identity file.
lives() {
  [ -f "$1" ] && { read -r _ && read -r pid && read -r started && read -r id; } <"$1" || return
  case $pid in '' | *[!0-9]* | 0* | 1) return 1 ;; esac
  has_argument --runner-id && has_argument "$id"
}
has_argument() {
  tr '\000' '\n' 2>/dev/null <"/proc/$pid/cmdline" | grep -Fqx -- "$1"
}

if lives "$own" && has_argument "$path"; then
  printf '%s\n' "$nonce" "$pid" "$started" "$id" >"$own.new"
  mv "$own.new" "$own"
  echo running
  exit
fi
for identity in "${own%/*/*/*}"/*/runner/"${own##*/}"; do
  lives "$identity" || continue
  # The launchers go when their run ends, and a run that is over takes the port from no other.
  [ -d "$launchers" ] || { echo taken && exit; }
  for signal in TERM KILL; do
    if lives "$identity"; then kill -s "$signal" "$pid" || true; fi
    for _ in 1 2 3 4 5 6 7 8 9 10; do if lives "$identity"; then sleep 0.2; fi; done
  done
done
if [ -d "$launchers" ]; then echo free; else echo over; fi
