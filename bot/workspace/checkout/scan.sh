# The tree that `git add --all` would make of the files in a normal clone. It follows worktree.sh.
#
# It differs in two ways. Generated folders are left out even if no .gitignore lists them, and are named.
# And no filter runs, since none is configured.

# The agent's repository ignores these too, so one that is staged there was added with --force.
GENERATED=(
    __pycache__/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/ .tox/ .nox/ .venv/ .eggs/ '*.egg-info/'
    .ipynb_checkpoints/ node_modules/ .pnpm-store/ .next/ .gradle/ .terraform/ .coverage .DS_Store nohup.out
)
TOO_MUCH=3 # an exit code

# Prints the tree. The index starts from $1, which keeps submodules and ignored files that are tracked.
# What is left out is told on standard error.
scan() {
    local start=$1
    [[ ! -e $GIT_INDEX_FILE.lock ]] || rm -f "$GIT_INDEX_FILE.lock"
    git read-tree --reset "$1" || return
    exclude_generated "$1"
    if take_staged; then
        exclude_generated "$1"
        start=$(git write-tree) || return
    fi
    check_size || return
    add_all "$start" || return
    keep_untouched "$start" || return
    [[ ! -s $GIT_DIR/generated ]] || sed 's/^/generated /' "$GIT_DIR/generated" >&2
    [[ ! -e .gitmodules ]] || name_changed_submodules
    git write-tree
}

# Ignores what the agent's repository does, and the generated folders that the tree $1 does not have.
exclude_generated() {
    local exclude=$GIT_DIR/info/exclude IFS=$'\n'
    : >"$exclude" >"$GIT_DIR/generated" >"$GIT_DIR/marked"
    [[ ! -f .git/info/exclude ]] || grep -vxF -e "${GENERATED[*]}" .git/info/exclude >"$exclude" || true
    git ls-files --others --exclude-standard >"$GIT_DIR/untracked" 2>/dev/null
    [[ -s $GIT_DIR/untracked ]] || return 0
    # A virtual environment or a cache can have any name, but holds a file that marks it.
    NAMES="${GENERATED[*]}" TREE=$1 awk -F / '
        BEGIN { split(ENVIRON["NAMES"], names, "\n"); for (i in names) known[names[i]] }
        function found(path) { if (!seen[path]++) print ENVIRON["TREE"] ":" path }
        /^"/ { next }
        {
            for (i = 1; i <= NF; i++) {
                name = $i (i < NF ? "/" : "")
                upto[i] = upto[i - 1] name
                if (name in known || name ~ /\.egg-info\/$/) { found(upto[i]); next }
            }
            depth = $NF ~ /^(pyvenv\.cfg|CACHEDIR\.TAG)$/ ? NF - 1 : $0 ~ /\/conda-meta\/history$/ ? NF - 2 : 0
            if (depth) { found(upto[depth]); print upto[depth] >(ENVIRON["GIT_DIR"] "/marked") }
        }' "$GIT_DIR/untracked" |
        git cat-file --batch-check=tracked | sed -n "s/^$1:\(.*\) missing\$/\1/p" | sort |
        awk '!(outer ~ /\/$/ && index($0, outer) == 1) { print outer = $0 }' >"$GIT_DIR/candidates"
    [[ -s $GIT_DIR/candidates ]] || return 0
    sed 's/[][*? ]/\\&/g; s|^|/|' "$GIT_DIR/candidates" >>"$exclude"
    # A line such as `!venv/` in .gitignore outranks that file.
    sed 's|^|./|' "$GIT_DIR/candidates" | git check-ignore --no-index --stdin | cut -c 3- >"$GIT_DIR/generated"
    return 0
}

# Follows the agent's `git add --force`, `git rm --cached` and `git mv`. Fails if it has staged nothing.
# Its index is only read, as a list of names, against the tree that it was last set to.
take_staged() {
    local meta path folder marked=()
    [[ -f .git/index && -f .git/sayso-baseline ]] || return
    GIT_INDEX_FILE=.git/index git diff-index --cached -z -M100% --diff-filter=ADR "$(<.git/sayso-baseline)" -- \
        >"$GIT_DIR/staged" 2>/dev/null && [[ -s $GIT_DIR/staged ]] || return
    while IFS= read -r folder; do marked+=("$folder"); done <"$GIT_DIR/marked"
    while read -r -d '' meta && IFS= read -r -d '' path; do
        [[ $meta == *A || $meta == :160000* ]] || printf '0 %s\t%s\0' "${meta:15:40}" "$path"
        [[ $meta != *R100 ]] || IFS= read -r -d '' path
        for folder in ${marked[@]+"${marked[@]}"}; do [[ $path != "$folder"* ]] || continue 2; done
        [[ $meta != *R100 || $meta == :160000* ]] || printf '%s %s\t%s\0' "${meta:8:6}" "${meta:56:40}" "$path"
        [[ $meta != *A ]] || printf '%s\0' "$path" >&3
    done <"$GIT_DIR/staged" 3>"$GIT_DIR/added" | git update-index -z --index-info
    only_ignored <"$GIT_DIR/added" | git update-index -z --add --replace --stdin
    return 0
}

# Stages in the agent's new index what only staging can say: that an ignored file is in $TREE, or is not.
restage() {
    local differing=(git diff-tree -r -z --no-renames --name-only "$BASELINE" "$TREE")
    [[ $BASELINE != "$TREE" ]] || return 0
    "${differing[@]}" --diff-filter=A | only_ignored |
        GIT_INDEX_FILE=.git/index git update-index -z --add --replace --stdin || true
    "${differing[@]}" --diff-filter=D | only_ignored |
        GIT_INDEX_FILE=.git/index git update-index -z --force-remove --stdin || true
}

# Passes on those of the paths that are files, and ignored.
only_ignored() {
    local path
    while IFS= read -r -d '' path; do
        [[ ! -L $path && ! (-f $path && -r $path) ]] || printf './%s\0' "$path"
    done | git -c core.excludesFile=.git/info/exclude check-ignore -z --no-index --stdin || true
}

# Fails before any file is read if the new ones are too many or too large, and says where they are.
check_size() {
    [[ -s $GIT_DIR/untracked ]] || return 0
    git ls-files -z --others --exclude-standard 2>/dev/null >"$GIT_DIR/new"
    if (($(tr -cd '\0' <"$GIT_DIR/new" | wc -c) > MOST_FILES)); then
        echo "too many files" >&2
        tr '\0' '\n' <"$GIT_DIR/new" | sed 's/^/0\t/' | heaviest_of >&2
        return $TOO_MUCH
    fi
    [[ -s $GIT_DIR/new ]] || return 0
    # Small files are passed over, since each takes up a whole block of the disk.
    { xargs -0 du -k -- <"$GIT_DIR/new" 2>/dev/null || true; } | awk '$1 >= 1024 && !/\/$/' >"$GIT_DIR/large"
    if (($(awk '{ sum += $1 - 64 } END { printf "%d", sum }' "$GIT_DIR/large") > MOST_BYTES / 1024)); then
        echo "too many bytes" >&2
        heaviest_of <"$GIT_DIR/large" >&2
        return $TOO_MUCH
    fi
}

add_all() {
    local trouble path skipped=()
    local misencoded="fatal: (BOM is [a-z]+ in|failed to encode|encoding) '(.*)' (if encoded as|from) "
    if trouble=$(git add --all --ignore-errors 2>&1) && [[ -z $trouble ]]; then return; fi
    git read-tree --reset "$1" || return
    while IFS= read -r -d '' path; do
        [[ $path != */ ]] || { skipped+=(":(exclude,literal)${path%/}"); echo "nested $path" >&2; }
    done < <(git ls-files -z --others --exclude-standard)
    for _ in {1..100}; do
        if trouble=$(git add --all --ignore-errors -- . ${skipped[@]+"${skipped[@]}"} 2>&1) || (($? == 1)); then
            echo "$trouble" >&2
            return
        fi
        [[ $trouble =~ $misencoded ]] || break
        skipped+=(":(exclude,literal)${BASH_REMATCH[2]}")
        echo "misencoded ${BASH_REMATCH[2]}" >&2
    done
    echo "$trouble" >&2
    return 1
}

# A blob that breaks its own attributes, such as one with CRLF under `text`, changes whenever it is added.
# A file that is still as the tree $1 has it, or as a checkout of $1 writes it, keeps its blob.
keep_untouched() {
    local edited=$GIT_DIR/edited copy=$STATE/untouched
    [[ -n $(git ls-files --with-tree="$1" -- '*.gitattributes') ]] || return 0
    git diff-index --cached --diff-filter=M "$1" | { grep '^:100' || true; } >"$edited"
    [[ -s $edited ]] || return 0
    rm -rf "$copy" "$copy.index" "$copy.index.lock"
    mkdir "$copy" || return
    cut -f 2 "$edited" >"$edited.paths"
    git hash-object --no-filters --stdin-paths <"$edited.paths" >"$edited.now" || return
    (
        cd "$copy" && export GIT_WORK_TREE=$copy GIT_INDEX_FILE=$copy.index && git read-tree "$1" &&
            git checkout-index --stdin <"$edited.paths" 2>/dev/null &&
            git hash-object --no-filters --stdin-paths <"$edited.paths"
    ) >"$edited.before" || return
    rm -rf "$copy" "$copy.index"
    paste "$edited" "$edited.now" "$edited.before" | awk -F '\t' '
        { split($1, meta, " ") }
        $3 "" == $4 "" || $3 "" == meta[3] "" { print meta[2], meta[3] "\t" $2 }' | git update-index --index-info
}

name_changed_submodules() {
    local path
    git ls-files --stage | { grep ^160000 || true; } | while IFS=$'\t' read -r _ path; do
        [[ -n $(ls -A -- "$path" 2>/dev/null) ]] || continue
        [[ -z $(in_submodule "$path" ls-files --modified --others --exclude-standard 2>&1) ]] ||
            echo "submodule $path" >&2
    done
}

# The places that hold the most changed files, by count or by bytes, to name in an error.
heaviest() {
    git diff-index --cached -z --name-only --diff-filter=d "$BASELINE" | xargs -0 du -k -- | heaviest_of
}

# The same, of lines that hold kilobytes, a tab and a path.
heaviest_of() {
    awk -F '\t' '{ sub("/.*", "/", $2); size[$2] += $1 + 4 } END { for (p in size) print size[p], p }' |
        sort -rn | awk 'NR <= 3' | cut -d ' ' -f 2-
}
