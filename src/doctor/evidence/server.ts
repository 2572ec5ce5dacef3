export const API_PORT = '6443';

export function withAddress(server: string, changes: Partial<Pick<URL, 'hostname' | 'port' | 'protocol'>>): string {
  return Object.assign(new URL(server), changes).href.replace(/\/$/, '');
}
