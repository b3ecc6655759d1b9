//! Running a cluster.
