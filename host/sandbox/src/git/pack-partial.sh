# Stands in for `git pack-objects` under `git upload-pack`, to send as much as a partial clone has.
# Only `rev-list` can pass over a missing tree. The pack is not thin, since a base may be missing too.
set -eu
cat >request
sed -n 's/^--shallow //p' request >edges
sed -e '/^--not$/,$s/^/^/' -e '/--/d' -e '/^^*$/d' request >revisions
git --shallow-file edges rev-list --objects --missing=allow-any --stdin <revisions >present
git pack-objects --quiet --stdout --delta-base-offset <present
