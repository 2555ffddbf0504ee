"""The prior for any number of samples: a compound random measure (Griffin and Leisen 2017)."""
