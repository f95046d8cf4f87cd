//! Writes a fix so that it is safe to paste: names stay single words, and commands go to the
//! cluster that was diagnosed. Pure.

use std::borrow::Cow;

const WIDTH: usize = 96;

/// How the user chose the cluster, where that was not by default.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
}

pub struct Fix<'a> {
    access: &'a Access,
    lines: Vec<String>,
    in_block: bool,
}

impl<'a> Fix<'a> {
    pub fn new(access: &'a Access) -> Self {
        Self { access, lines: Vec::new(), in_block: false }
    }

    /// Adds a paragraph. It is wrapped anew, so no text in it can pass for a block.
    pub fn say(&mut self, text: &str) {
        self.switch(false);
        let mut line = String::new();
        for word in text.split_whitespace() {
            if line.is_empty() {
                line.push_str(word);
            } else if line.len() + word.len() < WIDTH {
                line = format!("{line} {word}");
            } else {
                self.lines.push(std::mem::replace(&mut line, word.to_owned()));
            }
        }
        self.lines.push(line);
    }

    pub fn block(&mut self, code: &str) {
        self.switch(true);
        self.lines.extend(code.lines().map(|line| format!("    {line}")));
    }

    pub fn kubectl(&mut self, args: &[&str]) {
        self.block(&self.kubectl_line(args));
    }

    pub fn kubectl_line(&self, args: &[&str]) -> String {
        self.command("kubectl", "--context", args)
    }

    pub fn helm(&mut self, args: &[&str]) {
        self.block(&self.command("helm", "--kube-context", args));
    }

    pub fn finish(self) -> String {
        self.lines.join("\n")
    }

    fn command(&self, program: &str, context_flag: &str, args: &[&str]) -> String {
        let kubeconfig = self.access.kubeconfig.iter().flat_map(|file| ["--kubeconfig", file]);
        let context = self.access.context.iter().flat_map(|name| [context_flag, name]);
        let words =
            [program].into_iter().chain(kubeconfig).chain(context).chain(args.iter().copied());
        words.map(quote).collect::<Vec<_>>().join(" ")
    }

    fn switch(&mut self, to_block: bool) {
        if !(self.lines.is_empty() || self.in_block && to_block) {
            self.lines.push(String::new());
        }
        self.in_block = to_block;
    }
}

/// Makes `text` one word to a POSIX shell.
pub fn quote(text: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''")).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_back_what_was_quoted() {
        for text in
            ["plain", "", "two words", "it's", "$(echo no) `echo no` \\ \"*\"; echo", "a\nb"]
        {
            let script = format!("printf %s {}", quote(text));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), text);
        }
    }

    #[test]
    fn commands_go_to_the_cluster_that_was_diagnosed() {
        let access = Access { kubeconfig: Some("my config".into()), context: Some("prod".into()) };
        let mut fix = Fix::new(&access);
        fix.kubectl(&["get", "pods"]);
        fix.helm(&["list"]);
        assert_eq!(
            fix.finish(),
            "    kubectl --kubeconfig 'my config' --context prod get pods\n    \
             helm --kubeconfig 'my config' --kube-context prod list"
        );
    }

    #[test]
    fn prose_cannot_pass_for_a_block() {
        let access = Access::default();
        let mut fix = Fix::new(&access);
        fix.say("an error:\n    echo no");
        assert_eq!(fix.finish(), "an error: echo no");
    }
}
