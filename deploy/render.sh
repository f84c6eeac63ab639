#!/usr/bin/env bash
# Renders rbac.yaml and manifests/ from the chart, into this folder or the one given.
set -euo pipefail

deploy=$(dirname "${BASH_SOURCE[0]}")
out=${1:-$deploy}
# shellcheck source=/dev/null
source "$deploy/helm.sh"

# render FILE VALUES TEMPLATE...
render() {
  local file=$out/$1 values=$2 text
  shift 2
  text=$(helm_template --set "$values" "${@/#/--show-only=templates/}")
  mkdir -p "$(dirname "$file")"
  {
    echo "# Rendered from deploy/chart by \`make manifests\`. See docs/install.md."
    # Helm does not manage these objects, and its versions differ in blank lines.
    sed -E '1{/^---$/d;}; /^# Source: /d; /^ *$/d; /^ +(helm\.sh\/chart|app\.kubernetes\.io\/managed-by): /d' <<<"$text"
  } >"$file"
}

mapfile -t providers < <(sed -nE 's/^([a-z-]+):$/\1/p' "$deploy/chart/drivers.yaml")
all=
for provider in "${providers[@]}"; do
  enabled=providers.$provider.enabled=true
  all+=$enabled,
  render "manifests/$provider/csidriver.yaml" "$enabled" csidriver.yaml
  render "manifests/$provider/controller.yaml" "$enabled" controller-rbac.yaml controller.yaml
  templates=(node-rbac.yaml node.yaml)
  # Only a plugin with a start-up taint may patch Nodes, and so has a policy.
  if sed -n "/^$provider:/,/^[a-z]/p" "$deploy/chart/drivers.yaml" | grep -q startupTaint; then
    templates=(node-rbac.yaml node-policy.yaml node.yaml)
  fi
  render "manifests/$provider/node.yaml" "$enabled,providers.$provider.node.enabled=true" "${templates[@]}"
done
# It must apply to a cluster that lacks vSphere's namespace.
render rbac.yaml "${all}providers.vsphere.namespacedRole=false" controller-rbac.yaml
