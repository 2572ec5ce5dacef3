// The text of `formatYaml` for plain data, several times faster. js-yaml tries every style on each scalar, which for the
// agent's kubeconfig of thousands of contexts takes longer than all else that the agent does.
import { formatYaml } from './write.js';

// Each word that a reader could take for a boolean or for null has at most five letters.
const LONG_WORD = /^[A-Za-z/][\w./:@+=-]{4,}[\w./@+=-]$/;
const QUOTED_AS_IN_JSON = /^[!-~]* [ -~]*$/;

/** For strings, numbers, booleans and null, in arrays and plain objects. */
export function formatLargeYaml(root: Readonly<Record<string, unknown>>): string {
  const scalars = new Map<unknown, string>();
  const formatScalar = (value: unknown): string => {
    if (typeof value === 'string' && LONG_WORD.test(value)) return value;
    if (typeof value === 'string' && QUOTED_AS_IN_JSON.test(value)) return JSON.stringify(value);
    const text = scalars.get(value) ?? formatYaml([value]).slice('- '.length, -1);
    scalars.set(value, text);
    return text;
  };
  /** The first line has no indentation, since it may follow a dash. Nothing for a scalar or an empty collection. */
  const formatBlock = (value: unknown, indent: string): string | undefined => {
    if (typeof value !== 'object' || value === null) return undefined;
    const inner = `${indent}  `;
    const formatField = ([key, field]: [string, unknown]): string => {
      const own = Array.isArray(field) ? indent : inner;
      const block = formatBlock(field, own);
      return `${formatScalar(key)}:${block ? `\n${own}${block}` : ` ${formatScalar(field)}`}`;
    };
    const lines = Array.isArray(value)
      ? value.map((item) => `- ${formatBlock(item, inner) ?? formatScalar(item)}`)
      : Object.entries(value)
          .filter(([, field]) => field !== undefined)
          .map(formatField);
    return lines.join(`\n${indent}`) || undefined;
  };
  return `${formatBlock(root, '') ?? '{}'}\n`;
}
