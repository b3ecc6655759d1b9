// The language: the one that was last chosen here, or else the first of the browser's that the console has.

import { en } from "./en.js";
import { zh } from "./zh.js";

const wanted = [localStorage.getItem("language") ?? "", ...navigator.languages].find((it) => /^(en|zh)\b/.test(it));

export const language = wanted?.startsWith("zh") ? "zh-CN" : "en";
export const words = language === "en" ? en : zh;

export function switchLanguage() {
  localStorage.setItem("language", language === "en" ? "zh" : "en");
  location.reload();
}
