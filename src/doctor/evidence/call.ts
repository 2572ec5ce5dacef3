import { type Call, callOf } from '../../credentials/plugins.js';
import type { CheckState } from '../check.js';

/** How kubectl would call the context's exec plugin, if it has one. */
export function pluginCall({ method, host }: Pick<CheckState, 'method' | 'host'>): Call | undefined {
  const { stanza } = method.facts();
  return stanza && callOf(stanza, host);
}
