// Accuracy with its 95% interval, by the formulas of evidence/estimates.py.

const Z = 1.96;
const sum = (values) => values.reduce((a, b) => a + b, 0);

/** The weighted mean of 0s and 1s. `units` says whose each is, if patients are the unit. */
function rate(values, weights, units) {
  const total = sum(weights);
  const value = sum(values.map((x, i) => x * weights[i])) / total;
  const byUnit = new Map();
  values.forEach((x, i) => {
    const key = units ? units[i] : i;
    const [share, move] = byUnit.get(key) ?? [0, 0];
    byUnit.set(key, [share + weights[i] / total, move + (weights[i] / total) * (x - value)]);
  });
  const parts = [...byUnit.values()];
  const size = 1 / sum(parts.map(([share]) => share ** 2));
  if (!units) return { value, ...wilson(value, sum(parts.map(([, move]) => move ** 2)), size) };
  return {
    value,
    low: Math.min(value, gaffke(value, parts, size, 0, 0.025)),
    high: Math.max(value, gaffke(value, parts, size, 1, 0.975)),
  };
}

function wilson(p, variance, size) {
  const n = variance > 1e-20 ? (p * (1 - p)) / variance : size;
  const middle = p + Z ** 2 / (2 * n);
  const reach = Z * Math.sqrt((p * (1 - p)) / n + Z ** 2 / (4 * n ** 2));
  return { low: (middle - reach) / (1 + Z ** 2 / n), high: (middle + reach) / (1 + Z ** 2 / n) };
}

function gaffke(value, parts, n, extreme, level) {
  const mean = (n * value + extreme) / (n + 1);
  if (mean <= 1e-12 || mean >= 1 - 1e-12) return extreme;
  const gaps = [...parts.map(([share, move]) => move + share * (value - mean)), (extreme - mean) / n];
  const variance = (sum(gaps.map((gap) => gap ** 2)) * n ** 2) / (n + 1) / (n + 2);
  const count = Math.max((mean * (1 - mean)) / variance - 1, 1e-3);
  return betaQuantile(count * mean, count * (1 - mean), level);
}

/** From the density of the log-odds, which is smooth whatever the shapes. */
function betaQuantile(a, b, level) {
  const steps = 8000;
  const reach = (shape) => 8 * Math.sqrt(1 / a + 1 / b) + 12 / shape;
  const start = Math.log(a / b) - reach(a);
  const step = (reach(a) + reach(b)) / steps;
  const softplus = (t) => Math.max(t, 0) + Math.log1p(Math.exp(-Math.abs(t)));
  const logDensity = (t) => a * t - (a + b) * softplus(t);
  const peak = logDensity(Math.log(a / b));
  const masses = Array.from({ length: steps }, (_, i) =>
    Math.exp(logDensity(start + (i + 0.5) * step) - peak));
  let left = level * sum(masses);
  let at = 0;
  while (left > masses[at]) left -= masses[at++];
  return 1 / (1 + Math.exp(-(start + (at + left / masses[at]) * step)));
}
