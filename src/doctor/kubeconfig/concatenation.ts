import { KubecredError } from '../../core/error.js';
import { lineAt } from '../../core/text.js';

/** Finds kubeconfigs that were joined with cat or >>, by their repeated lists. */
export function explainConcatenation(text: string, file: string): KubecredError | undefined {
  const firstAt = new Map<string, number>();
  for (const { 1: key = '', index } of text.matchAll(/^(?: {2,4}"(?=\w+": \[))?(clusters|contexts|users)"?:/gm)) {
    const first = firstAt.get(key);
    firstAt.set(key, index);
    if (first === undefined) continue;
    const hasDocuments = /^---(?!\S)/m.test(text.slice(first, index));
    return new KubecredError('kubeconfig-concatenated', 'several kubeconfigs were joined in one file', {
      origin: { file, line: lineAt(text, index) },
      evidence: [
        `"${key}" is on line ${lineAt(text, first)} and again on line ${lineAt(text, index)}`,
        hasDocuments
          ? 'Only the first is used: kubectl reads nothing after ---'
          : 'At best the last is used: a repeated key replaces the one before it',
      ],
      fix: 'Save each part in a file of its own, make their names differ, and list the files in KUBECONFIG. kubectl merges them, and prints them as one with:\n  kubectl config view --flatten',
    });
  }
  return undefined;
}
