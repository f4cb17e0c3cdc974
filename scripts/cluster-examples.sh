#!/usr/bin/env bash
# Holds the cluster's examples on 3 ranks to their answers in one process: cluster-examples.sh FOLDER MPIRUN...
set -euo pipefail
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_btl_tcp_if_include=lo UCX_TLS=self,sm

for example in "$1"/cluster_{heat,cg}; do
    checksum=$("$example" | grep '^checksum: ')
    for mpirun in "${@:2}"; do
        output=$(timeout 300 "$mpirun" -n 3 "$example")
        diff <(printf 'ranks: 3\n%s\n' "$checksum") <(grep -E '^(ranks|checksum): ' <<<"$output")
        echo "${example##*/} under $mpirun: $checksum"
    done
done
