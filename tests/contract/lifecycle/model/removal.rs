//! What each removal takes from the world.

use super::world::{Kind, Source, Standing, State, Text, World};

impl World {
    fn set(&mut self, state: State, wanted: impl Fn(&Self, &Text) -> bool) {
        for text in self.texts(|text| text.state != State::Destroyed && wanted(self, text)) {
            self.texts[text].state = state;
        }
    }

    /// Makes these texts unreadable. They are destroyed unless a hold keeps them.
    fn withdraw(&mut self, wanted: impl Fn(&Self, &Text) -> bool) {
        self.set(State::Kept, wanted);
        self.set(State::Destroyed, |world, text| text.state == State::Kept && !world.is_held(text));
    }

    pub fn retract(&mut self, entry: usize) {
        self.texts[entry].state = State::Retracted;
        let stays = |text: &Text| matches!(text.kind, Kind::Summary { .. } | Kind::Notification { .. });
        self.set(State::Retracted, |_, text| text.sources.contains(&Source::Entry(entry)) && stays(text));
        self.withdraw(|_, text| text.sources.contains(&Source::Entry(entry)) && !stays(text));
    }

    pub fn delete_chat(&mut self, chat: usize) {
        self.chats[chat].standing = Standing::Closed;
        self.withdraw(|_, text| {
            text.sources.contains(&Source::Chat(chat))
                && matches!(text.kind, Kind::Cached { .. } | Kind::OwnMemory { guarded: true })
        });
    }

    pub fn delete_project(&mut self, project: usize) {
        self.projects[project].standing = Standing::Gone;
        self.withdraw(|_, text| text.kind.project() == Some(project));
    }

    /// Cleans up all that has been deleted. What was published from it stays.
    pub fn clean_up(&mut self) {
        let chats = (0..self.chats.len()).map(Source::Chat);
        for source in Vec::from_iter(chats.chain((0..self.documents.len()).map(Source::Document))) {
            if *self.standing(source) != Standing::Closed {
                continue;
            }
            if self.is_covered(source) {
                self.overdue.push(source);
                continue;
            }
            *self.standing(source) = Standing::CleanedUp;
            self.set(State::Destroyed, |world, text| {
                let is_unreadable = match text.kind {
                    Kind::Cached { .. } | Kind::Notification { .. } => text.sources.contains(&source),
                    Kind::OwnMemory { .. } => world.borrowed(text).contains(&source),
                    _ => false,
                };
                text.is_part_of(source) || is_unreadable && !world.is_held(text)
            });
        }
    }

    pub fn release(&mut self, hold: Source) {
        self.holds.remove(&hold);
        for target in self.erased.clone() {
            self.erase(target);
        }
        self.withdraw(|_, _| false);
    }

    pub fn erase(&mut self, target: Source) {
        if self.is_covered(target) {
            return;
        }
        match target {
            Source::Member(member) => self.erase_member(member),
            Source::Entry(entry) => self.blank(entry),
            Source::Version(_) => unreachable!("no order names a version"),
            Source::Chat(_) | Source::Document(_) => {
                *self.standing(target) = Standing::Gone;
                self.set(State::Destroyed, |_, text| text.is_part_of(target));
            }
        }
        self.follow(target);
    }

    /// Removes what was derived from something that is erased.
    fn follow(&mut self, source: Source) {
        for text in
            self.texts(|text| text.state != State::Destroyed && self.came_from(text, source) && !self.is_held(text))
        {
            match self.texts[text].kind {
                Kind::Title { .. } | Kind::Message { .. } | Kind::Version { .. } => {}
                Kind::Summary { .. } => self.erase(Source::Entry(text)),
                _ => self.texts[text].state = State::Destroyed,
            }
        }
    }

    /// Blanks an entry, and erases every later summary in its chat.
    fn blank(&mut self, entry: usize) {
        if std::mem::replace(&mut self.texts[entry].state, State::Destroyed) != State::Destroyed {
            let later = self
                .entries(self.texts[entry].kind.chat().expect("an entry"))
                .into_iter()
                .filter(|(text, _)| *text > entry);
            for (text, _) in later {
                if matches!(self.texts[text].kind, Kind::Summary { .. }) {
                    self.erase(Source::Entry(text));
                }
            }
        }
    }

    /// Erases a member. A chat or a project that passes on is left with no owner, whom the trial then learns from the
    /// fleet.
    fn erase_member(&mut self, member: usize) {
        self.members[member] = Standing::Gone;
        self.chats.iter_mut().chain(&mut self.projects).for_each(|group| _ = group.members.remove(&member));
        self.projects.iter_mut().for_each(|project| _ = project.owner.take_if(|owner| *owner == member));
        for chat in 0..self.chats.len() {
            let is_there = matches!(self.chats[chat].standing, Standing::Open | Standing::Closed);
            let writers = Vec::from_iter(self.entries(chat).iter().map(|(entry, _)| self.texts[*entry].writer));
            let stayed_for_them =
                self.chats[chat].owner.is_none() && self.chats[chat].members.is_empty() && writers.contains(&member);
            if !is_there
                || self.chats[chat].owner != Some(member) && !stayed_for_them
                || self.is_covered(Source::Chat(chat))
            {
                continue;
            }
            self.chats[chat].owner = None;
            self.set(State::Destroyed, |_, text| text.kind == Kind::Title { chat });
            let has_others_words = writers.iter().any(|writer| *writer != member);
            match (self.chats[chat].members.is_empty(), has_others_words) {
                (false, _) => {}
                (true, true) => self.delete_chat(chat),
                (true, false) => self.erase(Source::Chat(chat)),
            }
        }
        for document in 0..self.documents.len() {
            let is_there = matches!(self.documents[document].standing, Standing::Open | Standing::Closed);
            if is_there && self.documents[document].owner == member {
                self.erase(Source::Document(document));
            }
        }
        for text in self.texts(|text| text.writer == member && text.state != State::Destroyed) {
            match self.texts[text].kind {
                Kind::Message { .. } | Kind::Summary { .. } => self.erase(Source::Entry(text)),
                Kind::Version { document, .. } if !self.is_covered(Source::Document(document)) => {
                    self.texts[text].state = State::Destroyed
                }
                _ => {}
            }
        }
    }

    /// Passes on a member's things. The heir gets all that they can read, and no version that they could not.
    pub fn pass_on(&mut self, from: usize, heir: usize) {
        for group in self
            .chats
            .iter_mut()
            .chain(&mut self.projects)
            .filter(|group| group.owner == Some(from) && group.admits(heir))
        {
            group.owner = Some(heir);
        }
        for document in
            self.documents.iter_mut().filter(|document| document.owner == from && document.gives(heir, i64::MAX))
        {
            document.owner = heir;
            document.readers.insert(heir, document.readers[&heir].max(document.readers[&from]));
        }
        for text in self.texts.iter_mut().filter(|text| text.writer == from) {
            let has_passed = match text.kind {
                Kind::Title { chat } => self.chats[chat].owner == Some(heir),
                Kind::Version { document, number } => {
                    self.documents[document].owner == heir && self.documents[document].gives(heir, number)
                }
                _ => false,
            };
            text.writer = if has_passed { heir } else { from };
        }
    }

    pub fn standing(&mut self, of: Source) -> &mut Standing {
        match of {
            Source::Member(member) => &mut self.members[member],
            Source::Chat(chat) => &mut self.chats[chat].standing,
            Source::Document(document) => &mut self.documents[document].standing,
            Source::Entry(_) | Source::Version(_) => unreachable!("a text has a state"),
        }
    }
}
