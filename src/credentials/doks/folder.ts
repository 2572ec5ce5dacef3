import { join } from 'node:path';
import type { Host } from '../../core/host.js';
import { locateStateFolder } from '../state-folder.js';

/** The folder of stored tokens. It may not exist yet. */
export function locateDoksTokens(host: Host): string {
  return join(locateStateFolder(host), 'doks');
}
