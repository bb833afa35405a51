// Package e2e tests the vipsmith binary as an operator uses it: against a real
// git server, on a real kernel, with traffic between network namespaces.
// scripts/kernel-tests runs it.
package e2e
