"""Jobs on simulated or streamed samples: one run, a coverage study, a sweep and the paper's experiment."""
