# Git inside the sandbox. worktree.py sends this text and scan.sh, followed by a call to one function.
#
# The repository in the working tree is the agent's to break, so git is never run in it. Snapshots use a
# second one under $STATE, whose objects the agent's borrows. Beside it:
#   journal  "epoch tree" for each tree that the files have been at since the host last wrote them
#   writing  the arguments of a write that has not finished
#   built    the base commit, from `build` until the checkpoint is restored
#   refs     the tags and the default branch, for the agent's repository
#   modules  an index for each submodule that is checked out
# The epoch is also kept in .git/sayso-epoch, in case all of that is deleted.

set -euo pipefail
export LC_ALL=C GIT_DIR=$STATE/git GIT_WORK_TREE=$PWD GIT_INDEX_FILE=$STATE/git/index
export GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null GIT_ATTR_NOSYSTEM=1 GIT_NO_REPLACE_OBJECTS=1
export HOME=$STATE XDG_CONFIG_HOME=$STATE

EMPTY_TREE=4b825dc642cb6eb9a060e54bf8d69288fbee4904

# A repository's attributes apply, as in any clone, but for its filters.
make_repository() {
    mkdir -p "$1"/{objects/info,objects/pack,refs/heads,info}
    echo '* -filter' >"$1/info/attributes"
    [[ -e $1/info/exclude ]] || printf '%s\n' "${GENERATED[@]}" >"$1/info/exclude"
    echo "$2" >"$1/objects/info/alternates"
}

# Prints the ids, of those given and the last base commit, whose objects are here.
probe() {
    command -v git >/dev/null || exit 127
    make_repository "$GIT_DIR" "$MOUNTED_AT"
    printf '%s\n' '[core]' 'safecrlf = false' 'quotePath = false' '[checkout]' 'workers = 0' \
        '[pack]' 'compression = 1' >"$GIT_DIR/config"
    echo 'ref: refs/heads/unborn' >"$GIT_DIR/HEAD"
    rm -rf "$STATE/incoming" "$GIT_INDEX_FILE.lock"
    { printf '%s\n' "$@"; cat "$GIT_DIR/base" 2>/dev/null || true; } |
        git cat-file --batch-check='%(objectname)' 2>/dev/null
}

# Joins the uploaded pieces of each named file, and puts it among the packs.
install() {
    for name; do
        cat "$STATE/incoming/$name".* >"$STATE/incoming/whole"
        mv -f "$STATE/incoming/whole" "$GIT_DIR/objects/pack/$name"
    done
    rm -rf "$STATE/incoming"
}

start_over() {
    rm -rf "$GIT_DIR"
}

build() {
    if [[ -e $STATE/journal || -e $STATE/built ]]; then
        chmod -R u+rwX . || true
        find . -mindepth 1 -delete
    fi
    echo "$BASE_COMMIT" >"$STATE/built"
    rm -rf "$STATE/journal" "$STATE/writing" "$STATE/modules" "$GIT_INDEX_FILE"
    git read-tree --reset -u "$BASE_COMMIT"
    point_head "$BASE_COMMIT"
    echo "$BASE_COMMIT" >.git/sayso-baseline
    echo - >.git/sayso-epoch # sorts before every epoch
    : >"$STATE/journal"
}

# Makes the paths that differ between two trees match the second, then starts the journal again.
# It can be repeated, and touches no other path.
write() {
    local from=$1 to=$2 epoch=$3 stored=$4 meta path
    echo "$*" >"$STATE/writing.new"
    mv -f "$STATE/writing.new" "$STATE/writing"
    if [[ $from != "$to" ]]; then
        (
            GIT_INDEX_FILE=$GIT_DIR/deletions
            rm -f "$GIT_INDEX_FILE" "$GIT_INDEX_FILE.lock"
            git diff-tree -r -z --no-renames --diff-filter=D "$from" "$to" |
                while read -r -d '' meta && IFS= read -r -d '' path; do
                    printf '%s %s\t%s\0' "${meta:1:6}" "${meta:15:40}" "$path"
                done | git update-index -z --index-info
            git read-tree --reset -u $EMPTY_TREE
        )
        git diff-tree -r --quiet "$from" "$to" -- '*.gitattributes' || apply_attributes "$from" "$to"
        git read-tree --reset "$to"
        git diff-tree -r -z --no-renames --name-only --diff-filter=d "$from" "$to" |
            git checkout-index --force --index -z --stdin
    fi
    printf '%s\n' "$epoch $stored" "$epoch $to" >"$STATE/journal"
    { echo "$epoch" >.git/sayso-epoch; } 2>/dev/null || true
    rm -f "$STATE/built" "$STATE/writing"
}

# Writes the second tree's .gitattributes files, then each file that they convert otherwise than the first's.
# Left as it was, such a file would pass for an edit.
apply_attributes() (
    GIT_INDEX_FILE=$GIT_DIR/attributes
    rm -f "$GIT_INDEX_FILE" "$GIT_INDEX_FILE.lock"
    for tree in "$1" "$2"; do
        git read-tree "$tree"
        git ls-tree -r --name-only "$2" |
            git check-attr --cached --stdin text eol crlf ident working-tree-encoding >"$GIT_INDEX_FILE.$tree"
    done
    git ls-files -z -- '*.gitattributes' | git checkout-index --force -z --stdin
    paste "$GIT_INDEX_FILE.$1" "$GIT_INDEX_FILE.$2" |
        awk -F '\t' '$1 != $2 { sub(/: [a-z-]+: [^ ]*$/, "", $2); if (!seen[$2]++) print $2 }' |
        git checkout-index --force --stdin
    rm -f "$GIT_INDEX_FILE" "$GIT_INDEX_FILE.$1" "$GIT_INDEX_FILE.$2"
)

is_current() {
    [[ ! -e $STATE/writing && ! -e $STATE/built && -e $STATE/journal ]] &&
        [[ $(<"$STATE/journal") == *"$EPOCH $TREE"* ]]
}

# Prints nothing if the files now build on $TREE. Otherwise "unbuilt", or "behind" and their last tree.
catch_up() {
    local epoch='' seen=''
    # shellcheck disable=SC2046
    [[ ! -e $STATE/writing ]] || write $(<"$STATE/writing")
    if [[ ! -e $STATE/journal && (-e $STATE/built || -z $(ls -A)) ]]; then
        echo unbuilt
    elif [[ -e $STATE/built ]]; then
        seen=$(git rev-parse "$(<"$STATE/built")^{tree}")
        write "$seen" "$TREE" "$EPOCH" "$TREE"
    elif ! is_current; then
        read -r epoch seen < <(tail -n 1 "$STATE/journal" 2>/dev/null || cat .git/sayso-epoch 2>/dev/null) || true
        if [[ -n $seen && ! $epoch > $EPOCH ]] && git cat-file -e "$seen" 2>/dev/null; then
            echo "behind $seen"
        elif [[ -n $seen && ! $epoch > $EPOCH || -n $epoch && $epoch < $EPOCH ]]; then
            echo unbuilt # behind, by how much is unknown: a snapshot would undo what the files never got
        else # the journal was wiped, or is newer than what was stored: the files are the best there is
            echo "$EPOCH $TREE" >"$STATE/journal"
        fi
    fi
}

# Sets the agent's HEAD and index, by writing git's files: running git there would run its hooks.
point_head() {
    [[ -d .git && ! -L .git ]] || rm -f .git
    make_repository .git "$GIT_DIR/objects"
    [[ -e .git/config ]] || printf '[user]\nname = Sayso\nemail = sayso@localhost\n' >.git/config
    rm -rf .git/{MERGE_HEAD,index,index.lock,HEAD,rebase-merge,rebase-apply,sayso-baseline}
    [[ ! -s $STATE/refs ]] || install_refs || true
    set_ref "heads/$BASE" "$BASE_COMMIT" || true
    set_ref "remotes/origin/$BASE" "$BASE_COMMIT" || true
    if set_ref "heads/$BRANCH" "$1"; then echo "ref: refs/heads/$BRANCH"; else echo "$1"; fi >.git/HEAD
    (($# == 1)) || printf '%s\n' "${@:2}" >.git/MERGE_HEAD
    cp -p "$GIT_INDEX_FILE" .git/index
    echo "$BASE_COMMIT" >"$GIT_DIR/base"
}

install_refs() {
    [[ -f .git/packed-refs ]] || : >.git/packed-refs
    awk '/^[0-9a-f]/ && !seen[$2]++' "$STATE/refs" .git/packed-refs >"$STATE/packed-refs"
    mv -f "$STATE/packed-refs" .git/packed-refs
} 2>/dev/null

set_ref() {
    local file=.git/refs/$1
    [[ -d ${file%/*} ]] || mkdir -p "${file%/*}"
    echo "$2" >"$file"
} 2>/dev/null

settle() {
    git read-tree --reset "$BASELINE"
    point_head "$@"
    restage
    echo "$BASELINE" >.git/sayso-baseline
    echo "$EPOCH" >.git/sayso-epoch
}

# Runs git on the files of the submodule at $1. Its folder holds no .git, so the snapshot never enters it.
in_submodule() (
    mkdir -p "$STATE/modules"
    GIT_INDEX_FILE=$STATE/modules/$(git hash-object --stdin <<<"$1")
    rm -f "$GIT_INDEX_FILE.lock"
    cd -- "./$1" && GIT_WORK_TREE=$PWD git "${@:2}"
)

put_submodule() {
    mkdir -p "./$1"
    [[ $(in_submodule "$1" write-tree) == "$2" ]] || in_submodule "$1" read-tree --reset -u "$2"
}

# Bundles the given trees, without what the host holds.
bundle() {
    printf '# v2 git bundle\n-%s \n%s refs/sayso/tree\n\n' "$BASE_COMMIT" "$1"
    printf '%s\n' "$@" "^$BASELINE" "^$TREE" | git pack-objects -q --revs --stdout
} >"$STATE/bundle"

snapshot() {
    local tree
    is_current || { echo stale; return; }
    tree=$(scan "$BASELINE")
    [[ $tree == "$TREE" ]] || bundle "$tree"
    [[ $(<"$STATE/journal") == *"$EPOCH $tree" ]] || echo "$EPOCH $tree" >>"$STATE/journal"
    echo "$tree"
}

# The same for files that are behind: they were last seen as the tree $1.
snapshot_since() {
    local tree
    tree=$(scan "$1")
    [[ $tree == "$1" ]] || bundle "$tree" "$1"
    echo "$tree"
}
