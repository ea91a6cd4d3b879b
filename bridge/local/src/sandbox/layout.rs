//! Lays out a sandbox's folder, and makes the command for its keeper.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use bridge_runner::DEFAULT_PATH;
use bridge_runner::setup::SETUP_VARIABLE;
use bridge_wire::error::ErrorBody;
use bridge_wire::lease::Isolation;
use bridge_wire::spec::{Mount, Spec};

use super::bubblewrap::{HOME, USER};
use super::docker::{image, strays};
use super::folder::{EGRESS, EGRESS_INSIDE, ROOT, STATIC_RUNNER, make_folder};
use super::launcher::Launcher;
use super::mounts::View;
use super::plan::Plan;
use super::refusal::{io_failure, lost, unsupported};
use super::{ending, fate, programs};
use crate::disk::{self, Outlasts};
use crate::proxy;

impl Launcher {
    /// Makes and fills `folder`, or if the sandbox `resumes` readies it to run again on the files
    /// that it has. It returns the command for its keeper.
    pub(super) async fn prepare(
        &self,
        folder: &Path,
        spec: &Spec,
        resumes: bool,
    ) -> Result<Command, ErrorBody> {
        let (setup, mut view) = self.contents(spec)?;
        let mut plan = self.plan(spec, &view)?;
        if plan.has_gateway {
            let host = folder.join(EGRESS).to_string_lossy().into();
            view.mounts.push(Mount { host, inside: EGRESS_INSIDE.into(), writable: false });
            plan.container.iter_mut().for_each(|container| container.view = view.clone());
        }
        if resumes {
            inherit(&mut plan, folder)?;
            ending::halt(folder).await.map_err(io_failure)?;
        } else {
            if let Some(container) = &plan.container {
                image::pull(&container.image, |_, _| ()).await?;
            }
            fs::create_dir(folder).and_then(|()| fate::begin(folder, false)).map_err(io_failure)?;
        }
        let mut keeper = Command::new(&self.program);
        keeper.current_dir("/").env_clear().env(SETUP_VARIABLE, setup);
        keeper.args(&self.leading).arg("--keep").arg(folder).args(self.tied.then_some("--tied"));
        if plan.has_gateway {
            keeper.envs(proxy::absolute_values());
            make_folder(&folder.join(EGRESS), 0o755).map_err(io_failure)?;
        }
        match &plan.container {
            Some(container) => {
                strays::remember_engine(&self.state_dir, &container.engine);
                self.write_static_runner(folder)
            }
            None => self.add_program(&mut keeper, folder, &mut plan, spec, &view).await,
        }
        .and_then(|()| plan.write(folder))
        .map_err(io_failure)?;
        Ok(keeper)
    }

    fn write_static_runner(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join(STATIC_RUNNER);
        disk::replace(&path, Some(self.options.static_runner), Outlasts::Kill)?;
        fs::set_permissions(path, Permissions::from_mode(0o755))
    }

    /// Makes a new sandbox's root, and names the program that the keeper runs. Nothing of the user's
    /// environment goes with it, except their name and `PATH` where there is no isolation.
    async fn add_program(
        &self,
        keeper: &mut Command,
        folder: &Path,
        plan: &mut Plan,
        spec: &Spec,
        view: &View,
    ) -> io::Result<()> {
        let root = folder.join(ROOT);
        let home = root.join(&HOME[1..]);
        if !plan.resumes {
            fs::create_dir_all(&home)?;
            fs::create_dir(root.join("workspace"))?;
            ["tmp", "var/tmp"].iter().try_for_each(|it| make_folder(&root.join(it), 0o1777))?;
        }
        keeper.env("LANG", "C.UTF-8").env("SHELL", bridge_runner::shell()).arg("--");
        let isolation = self.isolation_of(spec);
        if isolation == Isolation::Bubblewrap {
            let bubblewrap = self.isolations.bubblewrap().map_err(io::Error::other)?;
            keeper.args(bubblewrap.command(folder, &self.program, plan, view).await?);
            keeper.args(&self.leading).env("PATH", DEFAULT_PATH).env("HOME", HOME);
            keeper.env("USER", USER).env("LOGNAME", USER);
        } else {
            keeper.arg(&self.program).args(&self.leading).arg("--root").arg(&root);
            keeper.env("PATH", programs::user_path()).env("HOME", home);
            keeper.env("TMPDIR", root.join("tmp"));
            // In a container, a user may have no name at all.
            let name =
                std::env::var_os("USER").or(std::env::var_os("LOGNAME")).unwrap_or(USER.into());
            keeper.env("USER", &name).env("LOGNAME", name);
        }
        if isolation == Isolation::Landlock {
            // Git would otherwise fail on a repository above the state folder, which it can't read.
            keeper.env("PATH", DEFAULT_PATH).env("GIT_CEILING_DIRECTORIES", folder);
            plan.landlock = Some(self.confinement(root, spec, view));
        }
        keeper.args(["--listen", "stdin"]);
        Ok(())
    }
}

/// Points a plan at the files that `folder` has, if it can run on them.
fn inherit(plan: &mut Plan, folder: &Path) -> Result<(), ErrorBody> {
    let has_root = fs::exists(folder.join(ROOT)).map_err(io_failure)?;
    let earlier = match Plan::read(folder) {
        // A power cut may tear it, and a root needs nothing from it.
        Err(_) if has_root => Plan::default(),
        earlier => earlier.map_err(io_failure)?,
    };
    if !fate::is_kept(folder).map_err(io_failure)? || !has_root && earlier.container.is_none() {
        return Err(lost("they were removed from the bridge's state folder"));
    }
    plan.resumes = true;
    match (&mut plan.container, earlier.container) {
        (Some(container), Some(holder)) => {
            plan.name = earlier.name;
            container.engine = holder.engine;
            Ok(())
        }
        (None, Some(holder)) => Err(unsupported(
            "these files are a container's, and this sandbox would not run in one",
            format!("start the bridge with `--default-image {}` again", holder.image),
        )),
        (Some(_), None) => Err(unsupported(
            "these files were saved without an image, and this sandbox would run in one",
            "name no image, and start the bridge without `--default-image`",
        )),
        (None, None) if earlier.isolated && !plan.isolated => Err(unsupported(
            "this sandbox was confined, and this bridge would not isolate it",
            "start the bridge where bubblewrap works, with the isolation on `auto`",
        )),
        (None, None) => Ok(()),
    }
}
