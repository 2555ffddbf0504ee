"""The bivariate Poisson-Dirichlet prior of Leisen and Lijoi (2010), normalized.

Equation and theorem numbers refer to that paper. Its clusters are the components of the mixture.
The modules of this package and of `_paper` use this notation:

σ, θ, a      The discount, the concentration and the dependence.
k            The number of clusters.
n1, n2       The row counts of a cluster in the two samples.
S, T, u      The latent variables of equation (19), and u = log(S/T).
ψ, φ         The Laplace exponent ψ(s, t), and φ(u) = ψ(e^(u/2), e^(−u/2)).
M1, M2       The jumps of an atom in the two samples, equation (20).
v, y         The jump fraction v = S M1 / (S M1 + T M2), and its log odds y = logit v.
x, p         x = log(M1/M2) = y − u, and p = expit(a x).
π_u          The density of x for an atom with no rows.
m_u(n1, n2)  The moment ∫ v^n1 (1 − v)^n2 π_u(x) dx.
Z            The normalizing constant of the partition probability.
"""
