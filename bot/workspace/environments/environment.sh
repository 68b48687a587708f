# Set-up's result inside a sandbox. scripts.py sends this text, followed by a call to one function.
#
# Files are moved and copied from in here, where a link that a command planted leads nowhere new.

set -euo pipefail
export LC_ALL=C
PATHS=$HOME/.sayso-cached-paths # the ignored paths that set-up made, each ended by a NUL

# In the builder: leaves only what git ignores. Prints the other files that set-up made or changed.
keep_ignored() {
    local path kept=.git/sayso-kept
    git ls-files --others --modified --exclude-standard --directory --no-empty-directory | awk 'NR <= 20'
    mkdir "$kept"
    git ls-files -z --others --ignored --exclude-standard --directory >"$kept.all"
    while IFS= read -r -d '' path; do
        path=${path%/}
        # Left out: compiled copies of the sources, and what has moved along with its folder.
        [[ $path != *__pycache__ && (-e $path || -L $path) ]] || continue
        [[ $path != */* ]] || mkdir -p "$kept/${path%/*}"
        [[ -L $path || ! -d $path ]] || chmod u+w -- "$path"
        mv -- "$path" "$kept/$path"
        printf '%s\0' "$path"
    done <"$kept.all" >"$PATHS"
    find . -mindepth 1 -maxdepth 1 ! -name .git -exec chmod -R u+rwX {} + 2>/dev/null || true
    find . -mindepth 1 -maxdepth 1 ! -name .git -exec rm -rf {} +
    find "$kept" -mindepth 1 -maxdepth 1 -exec mv {} . \;
    rm -rf .git
}

# Puts a copy of the cached result in the folder $1 in place of this sandbox's own.
copy_from() {
    local path copy=(cp -a)
    ! cp --help 2>&1 | grep -q reflink || copy+=(--reflink=auto)
    while IFS= read -r -d '' path; do
        [[ $path != */* ]] || mkdir -p -- "${path%/*}"
        if [[ -e $path && -n $(git --literal-pathspecs ls-files -- "$path" 2>/dev/null) ]]; then
            [[ ! -d $path ]] || "${copy[@]}" -n -- "$1/workspace/$path/." "$path" || true # tracked here
            continue
        fi
        rm -rf -- "$path" 2>/dev/null || { chmod -R u+rwX -- "$path" && rm -rf -- "$path"; }
        "${copy[@]}" -- "$1/workspace/$path" "$path"
    done <"$1/home/${PATHS##*/}"
    find "$HOME" -xdev -type d ! -perm -u+w -exec chmod u+w {} + # Go's module cache is read-only
    "${copy[@]}" --remove-destination "$1/home/." "$HOME"
}

# Prints the key of what is installed, the home folder, and what kind of virtual environment there is.
look() {
    cat "$MARKER" 2>/dev/null || echo
    echo "$HOME"
    if [[ -f .venv/pyvenv.cfg ]]; then
        if grep -q '^uv *=' .venv/pyvenv.cfg; then echo uv; else echo venv; fi
    fi
}

mark() {
    echo "$1" >"$MARKER"
}

# Prints each of the programs that is there, with its version if asking is quick.
toolchains() {
    local program
    for program; do
        command -v "$program" >/dev/null || continue
        case $program in
        python3 | node | cargo | ruby) echo "$program $("$program" --version 2>&1 || true)" ;;
        go) echo "go $(GOTOOLCHAIN=local go version 2>&1 || true)" ;;
        *) echo "$program" ;;
        esac
    done
}
