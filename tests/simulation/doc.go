// Package simulation runs the real layout, gate and leadership decisions in a seeded model of a cluster that
// crashes, loses disks, reports late, is partitioned and changes its set while it is taken air-gapped.
package simulation
