import { usageError } from '../../core/error.js';
import { quote } from '../../core/text.js';

/** `NAME`, `NAMESPACE/NAME`, or `pod/NAME` as `kubectl get -o name` prints it. */
export function parseName(text: string, kind: 'pod' | 'node'): string[] {
  const parts = text
    .trim()
    .replace(new RegExp(`^${kind}s?/`), '')
    .split('/');
  if (parts.length <= (kind === 'pod' ? 2 : 1) && parts.every((part) => /^[\w][\w.:-]{0,252}$/.test(part)))
    return parts;
  const forms = kind === 'pod' ? 'NAME or NAMESPACE/NAME' : 'NAME';
  throw usageError(`${quote(text)} is not the name of a ${kind}`, `Write --${kind} ${forms}.`);
}
