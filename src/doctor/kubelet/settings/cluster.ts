import type { Inquiry } from '../inquiry.js';
import type { Settings } from './settings.js';

export async function findApiServerSettings(_inquiry: Inquiry): Promise<Settings[]> {
  return [];
}
