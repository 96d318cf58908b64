/** One word of POSIX shell that stands for exactly this text. */
export function quote(text: string): string {
  if (text.includes('\0')) throw new Error('A shell word cannot hold a NUL byte');
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Shell text in which every interpolated value is quoted. A list becomes one word for each item. */
export function sh(parts: TemplateStringsArray, ...values: (string | number | readonly string[])[]): string {
  const words = values.map((value) => (typeof value === 'object' ? value.map(quote).join(' ') : quote(String(value))));
  return parts.reduce((script, part, index) => script + part + (words[index] ?? ''), '');
}
