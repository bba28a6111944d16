const MAX_LISTED = 60;

/** Returns advice for a word that is not among `choices`: it names the nearest choice, or else lists them. */
export function suggest(word: unknown, choices: readonly string[]): string {
  const nearest = nearMiss(word, choices);
  if (nearest !== undefined) return `did you mean ${nearest}?`;
  const more = choices.length > MAX_LISTED ? `, or ${choices.length - MAX_LISTED} more` : '';
  return `use one of ${choices.slice(0, MAX_LISTED).join(', ')}${more}`;
}

export function nearMiss(word: unknown, choices: readonly string[]): string | undefined {
  if (typeof word === 'object') return undefined;
  const typed = String(word).slice(0, 64).toLowerCase();
  let nearest: string | undefined;
  // A near miss has one slip, or two in a word of eight letters or more.
  let least = typed.length < 8 ? 2 : 3;
  for (const choice of choices) {
    const distance = editDistance(typed, choice.toLowerCase());
    if (distance < least) [nearest, least] = [choice, distance];
  }
  return nearest;
}

/** Insertions, deletions, substitutions and swaps of neighbours each count one. */
function editDistance(a: string, b: string): number {
  const rows: number[][] = [];
  const at = (i: number, j: number): number => rows[i]?.[j] ?? Infinity;
  for (let i = 0; i <= a.length; i++) {
    const row: number[] = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      const substitution = at(i - 1, j - 1) + (a[i - 1] === b[j - 1] ? 0 : 1);
      row.push(
        Math.min(i + j, at(i - 1, j) + 1, at(i, j - 1) + 1, substitution, swapped ? at(i - 2, j - 2) + 1 : i + j),
      );
    }
  }
  return at(a.length, b.length);
}
