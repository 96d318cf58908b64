/** Writes control and direction characters, except the line feed, as `\uXXXX`. JSON keeps its meaning. */
export function escapeControls(text: string): string {
  return text.replace(
    /[^\P{Cc}\n]|[\p{Bidi_Control}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
