# Prints nothing if the workspace $1 is empty or gone. The other arguments are the names of folders to pass
# over. Otherwise it prints these, each with a NUL after it: `.`; and for each repository the path of its
# `.git`, the files that it tracks though they are ignored, and the `objects` of each of its submodules.
[ -e "$1" ] || exit 0
cd "$1"
shift
[ -r . ]
has_entries() {
    for name in * .[!.]* ..?*; do
        if [ -e "./$name" ] || [ -L "./$name" ]; then return 0; fi
    done
    return 1
}
has_entries || exit 0
printf '.\0'
command -v git >/dev/null || exit 0
for name; do
    shift
    set -- "$@" -name "$name" -prune -o
done
describe='
    git -C "${1%/.git}" --git-dir .git -c core.fsmonitor= ls-files -z -c -i --exclude-standard -x node_modules
    find "$1/modules" -name objects -prune -print0'
# A folder that can't be read is for the transfer to report.
find . "$@" -name .git -prune -print0 -exec sh -c "$describe" sh {} ';' 2>/dev/null || true
