# shellcheck shell=bash
# For the scripts here to source.

# $HELM, the helm on PATH or the one that `make test` installs.
run_helm() {
  local cached=("${XDG_CACHE_HOME:-${HOME:-}/.cache}"/hawser/helm-*/bin/helm)
  local helm=${HELM:-$(command -v helm || echo "${cached[-1]}")}
  command -v "$helm" >/dev/null || {
    echo "helm is missing: install it from https://helm.sh, or run \`make test\`" >&2
    return 1
  }
  "$helm" "$@"
}

helm_template() {
  # The oldest Kubernetes that has every kind in the chart.
  run_helm template hawser "$(dirname "${BASH_SOURCE[0]}")/chart" --namespace kube-system --kube-version 1.30.0 \
    --set image.repository=registry.example/hawser "$@"
}
