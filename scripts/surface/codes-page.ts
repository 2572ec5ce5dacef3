import { catalogue } from '../../src/core/codes/index.js';

export const CODES_PAGE = new URL('../../docs/codes.md', import.meta.url);

const INTRODUCTION = `# Codes

Each error of the library and the CLI, and each warning or failure of doctor, has one of these codes. A code names one
cause, and is never reused for another. The evidence and the fix come with each error.

This page is written by \`npm run record\` from \`src/core/codes\`.
`;

export function formatCodesPage(): string {
  const sections = Object.entries(catalogue).map(([area, codes]) => {
    const rows = Object.entries<string>(codes).map(([code, meaning]) => `- \`${code}\`: ${meaning}\n`);
    return `## ${area}\n\n${rows.join('')}`;
  });
  return [INTRODUCTION, ...sections].join('\n');
}
