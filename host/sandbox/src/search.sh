# Prints nothing if the workspace $1 is empty or gone. Otherwise it prints `.` and then the path of each
# `.git`, each with a NUL after it. The other arguments are the names of folders to pass over.
[ -e "$1" ] || exit 0
cd "$1"
shift
listing=$(ls -A)
[ -n "$listing" ] || exit 0
printf '.\0'
command -v git >/dev/null || exit 0
for name; do
    shift
    set -- "$@" -name "$name" -prune -o
done
# A folder that can't be read is for the transfer to report.
find . "$@" -name .git -prune -print0 2>/dev/null || true
