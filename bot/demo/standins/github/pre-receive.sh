#!/bin/sh
# GitHub's checks on a push. The stand-in passes the repository's settings in the environment,
# and reads the refusal's short reason from the file $REASON.
set -f
zero=0000000000000000000000000000000000000000

decline() {
    printf '%s' "$1" >"$REASON"
    exit 1
}

violation() {
    printf 'error: GH013: Repository rule violations found for %s.\n\n- %s\n' "$ref" "$1" >&2
    decline "push declined due to repository rule violations"
}

has_rule() {
    for entry in $RULES; do
        case "${ref#refs/heads/}:$1" in $entry) return 0 ;; esac
    done
    return 1
}

# A new branch may hold only workflow files that some other branch has too, with the same content.
outdated_workflow() {
    git ls-tree -r "$new" -- .github/workflows | while read -r _ _ blob path; do
        git for-each-ref --format="%(refname):$path" refs/heads | git cat-file --batch-check | grep -q "^$blob" ||
            echo "$path"
    done | grep -m 1 .
}

while read -r old new ref; do
    if [ "$new" = $zero ]; then
        has_rule deletion && violation "Cannot delete this branch"
        continue
    fi
    if [ "$old" = $zero ]; then
        has_rule creation && violation "Cannot create ref due to creations being restricted."
    else
        has_rule update && violation "Cannot update this protected ref."
        has_rule pull_request && violation "Changes must be made through a pull request."
        if has_rule non_fast_forward && ! git merge-base --is-ancestor "$old" "$new"; then
            violation "Cannot force-push to this branch"
        fi
    fi
    if has_rule protected; then
        echo "error: GH006: Protected branch update failed for $ref." >&2
        decline "protected branch hook declined"
    fi
    if has_rule required_signatures; then
        for commit in $(git rev-list "$new" --not --all); do
            git -c gpg.ssh.allowedSignersFile="$SIGNERS" verify-commit "$commit" 2>/dev/null ||
                violation "Commits must have verified signatures."
        done
    fi
    if [ -n "$SECRET" ] && git log -p --format= "$new" --not --all | grep '^+' | grep -Eq -e "$SECRET"; then
        violation "GITHUB PUSH PROTECTION: Push cannot contain secrets"
    fi
    if [ -z "$WORKFLOWS" ]; then
        [ -z "$TIMES_OUT" ] ||
            decline "Unable to determine if workflow can be created or updated due to timeout; \`workflows\` scope may be required."
        file=$(git log -c --format= --name-only "$new" --not --all -- .github/workflows | grep -m 1 .)
        [ -n "$file" ] || [ "$old" != $zero ] || file=$(outdated_workflow)
        [ -z "$file" ] ||
            decline "refusing to allow a GitHub App to create or update workflow \`$file\` without \`workflows\` permission"
    fi
done
exit 0
