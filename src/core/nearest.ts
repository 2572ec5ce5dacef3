/** The fewest insertions, deletions, replacements and swaps of neighbours that turn one word into the other. */
export function editDistance(first: string, second: string): number {
  let [twoBack, previous]: [number[], number[]] = [[], Array.from({ length: second.length + 1 }, (_, index) => index)];
  for (let i = 1; i <= first.length; i++) {
    const row = [i];
    for (let j = 1; j <= second.length; j++) {
      const isSwap = first[i - 1] === second[j - 2] && first[i - 2] === second[j - 1];
      const replaced = (previous[j - 1] ?? 0) + (first[i - 1] === second[j - 1] ? 0 : 1);
      const swapped = isSwap ? (twoBack[j - 2] ?? Infinity) + 1 : Infinity;
      row.push(Math.min((previous[j] ?? 0) + 1, (row[j - 1] ?? 0) + 1, replaced, swapped));
    }
    [twoBack, previous] = [previous, row];
  }
  return previous[second.length] ?? 0;
}

const LONGEST_NAME = 300;

/** The name that was most likely meant: a few typing errors away, or else one that contains it, as an ARN does. */
export function nearestName(wanted: string, names: Iterable<string>): string | undefined {
  const simple = (name: string): string => name.trim().toLowerCase().slice(-LONGEST_NAME);
  const target = simple(wanted);
  const tolerance = Math.min(Math.ceil(target.length / 3), 4);
  const all = [...names];
  const [best] = all
    .filter((name) => Math.abs(simple(name).length - target.length) <= tolerance)
    .map((name) => ({ name, distance: editDistance(target, simple(name)) }))
    .sort((a, b) => a.distance - b.distance);
  if (best && best.distance <= tolerance && best.distance < target.length) return best.name;
  const contains = (long: string, short: string): boolean => short.length >= 3 && long.includes(short);
  return all.find((name) => contains(simple(name), target) || contains(target, simple(name)));
}
