"""The standard tests from their definitions, in arbitrary precision and by other routes than the library's."""

import mpmath as mp


def t_ratio(noncentrality, t, df):
    """The noncentral t density over the central one, as a parabolic cylinder function."""
    noncentrality, t, k = mp.mpf(noncentrality), mp.mpf(t), mp.mpf(df) + 1
    z = noncentrality * t / mp.sqrt(df + t * t)
    return (
        mp.gamma(k)
        * mp.pcfd(-k, -z)
        * mp.exp(z * z / 4 - noncentrality**2 / 2)
        / (2 ** (k / 2 - 1) * mp.gamma(k / 2))
    )


def r2_log_bf(r2, n, p, scale):
    r2, rate = mp.mpf(r2), mp.mpf(n) * scale**2 / 2

    def log_integrand(x):
        g = mp.exp(x)
        return (n - p - 1) * mp.log1p(g) / 2 - (n - 1) * mp.log1p(g * (1 - r2)) / 2 - x / 2 - rate / g

    points = [mp.log(rate) + step for step in range(-5, 90, 2)]
    top = max(map(log_integrand, points))
    area = mp.quad(lambda x: mp.exp(log_integrand(x) - top), points, method="gauss-legendre")
    return float(top + mp.log(area * mp.sqrt(rate / mp.pi)))


def correlation_log_bf(r, n, kappa):
    """Ly, Verhagen and Wagenmakers's closed form."""
    r, a, alpha = mp.mpf(r), mp.mpf(n - 1) / 2, 1 / mp.mpf(kappa)
    front = mp.gammaprod([alpha + 0.5, a + alpha], [alpha, a + alpha + 0.5])
    return float(mp.log(front * mp.hyp2f1(a, a, a + alpha + 0.5, r * r)))


def dirichlet_multinomial(counts, a):
    counts = [mp.mpf(int(count)) for count in counts]
    gain = sum(mp.loggamma(count + a) - mp.loggamma(a) for count in counts)
    return gain - mp.loggamma(sum(counts) + len(counts) * a) + mp.loggamma(len(counts) * a)
