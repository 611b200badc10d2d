"""What learners are assembled from, beside a policy and an estimator."""
