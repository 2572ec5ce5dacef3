import { catalogue, type ErrorCode } from '../core/codes/index.js';
import { KubecredError } from '../core/error.js';

function isCode(text: string | undefined): text is ErrorCode {
  return Object.values(catalogue).some((area) => text && Object.hasOwn(area, text));
}

/** The error that a kubecred gateway reports in a Status, under its own code. Nothing for any other failure. */
export function relayedError(refusal: unknown): KubecredError | undefined {
  const { causes: [cause] = [], message = '' } = refusal instanceof KubecredError ? refusal.details : {};
  if (!isCode(cause?.reason) || !message.startsWith('kubecred: ')) return undefined;
  const [said = '', fix = 'Run kubecred doctor.'] = message.split('\n  fix: ');
  const evidence = said.split('\n  ').slice(1, 30);
  return new KubecredError(cause.reason, cause.message ?? cause.reason, {
    evidence,
    fix: fix.replaceAll('\n  ', '\n'),
  });
}
